#include "capture/stacks/stacks.h"

#include "base/duty.h"
#include "capture/stacks/known_callers.h"
#include "capture/stacks/namer.h"
#include "unwind/walk.h"

#include <errno.h>

enum { FIRST_READ = 16 << 10, LARGEST_READ = 16 << 20, MEMO_SIZE = 1 << 14 };
enum { MAPS_DUTY = 50, EAGER_MAPS_DUTY = 10 };
#define MAPS_READ_INTERVAL (50 * MILLISECOND)

struct stacks {
    struct capture *capture;
    struct namer *namer;
    struct map frames, source_frames, functions_by_name, nodes;
    struct buffer pieces[2]; /* of a stack that is read in place */
    struct known_callers *callers;
    struct unwound unwound;
    struct stack_copy copy; /* that it came from, less any other parts */
    int64_t latest;         /* its id, once it is added */
    /* Recent stacks and their callers, by hash. Each that is found saves two lookups a frame. */
    struct memo {
        uint64_t key;
        int64_t id;
    } memos[MEMO_SIZE];
};

struct stacks *stacks_new(struct capture *capture)
{
    struct stacks *stacks = NEW(struct stacks);

    stacks->capture = capture;
    stacks->namer = namer_new(capture);
    stacks->callers = known_callers_new();
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    namer_free(stacks->namer);
    map_free(&stacks->frames);
    map_free(&stacks->source_frames);
    map_free(&stacks->nodes);
    map_free(&stacks->functions_by_name);
    for (size_t i = 0; i < COUNT(stacks->pieces); i++)
        buffer_free(&stacks->pieces[i]);
    known_callers_free(stacks->callers);
    free(stacks);
}

struct namer *stacks_namer(struct stacks *stacks)
{
    return stacks->namer;
}

void process_read_maps(struct process *process)
{
    /* The first thread's file is empty once that thread has ended. */
    const pid_t tid = process->threads.count ? process->threads.items[0]->tid : process->pid;
    const int64_t now = clock_now(), began = duty_begin();
    const uint64_t version = address_space_version(process->space);
    struct buffer maps = {0};

    if (proc_read_all(&maps, "/proc/%d/task/%d/maps", process->pid, tid) &&
        !process_has_moved_on(process, tid))
        address_space_map_text(process->space, process->pid, buffer_text(&maps));
    buffer_free(&maps);
    process->space_is_known = true;
    /* A process that has just added code is likely to add more. */
    process->next_maps_read = version != address_space_version(process->space)
                                  ? duty_due(now, began, EAGER_MAPS_DUTY)
                                  : MAX(now + MAPS_READ_INTERVAL, duty_due(now, began, MAPS_DUTY));
}

/* The copy was written on another core, and each frame's place is known only from the one before.
 * The last stack's frames mostly lay as far from the top, so those places are all asked for now. */
static void prefetch_likely_frames(const struct stacks *stacks, const struct stack_copy *copy)
{
    const uint64_t last_top = stacks->copy.address + stacks->copy.size;

    for (size_t i = 0; i < stacks->unwound.sampled_count; i++) {
        const uint64_t from_top = last_top - stacks->unwound.frames[i].sp + sizeof(uint64_t);

        if (from_top <= copy->size)
            __builtin_prefetch(copy->bytes + copy->size - from_top);
    }
}

const struct unwound *stacks_unwind(struct stacks *stacks, struct process *process,
                                    const struct registers *registers,
                                    const struct stack_copy *copy)
{
    prefetch_likely_frames(stacks, copy);
    stacks->latest = 0;
    stacks->copy = (struct stack_copy){copy->address, copy->bytes, copy->size};
    if (!process->space_is_known)
        process_read_maps(process);
    unwind(address_space_rules(process->space), registers, copy, &stacks->unwound);
    if (stacks->unwound.end == UNWIND_UNMAPPED && clock_now() >= process->next_maps_read) {
        process_read_maps(process);
        unwind(address_space_rules(process->space), registers, copy, &stacks->unwound);
    }

    const uint64_t crossing =
        stacks->unwound.end == UNWIND_OUT_OF_BYTES && (copy->may_extend || copy->at_rest)
            ? runtimes_cross(process, copy, &stacks->unwound)
            : 0;

    if (copy->may_extend)
        known_callers_apply(stacks->callers, address_space_version(process->space), crossing,
                            &stacks->unwound);
    return &stacks->unwound;
}

const struct unwound *stacks_unwind_in_place(struct stacks *stacks, const struct thread *thread,
                                             const struct registers *registers)
{
    struct stack_copy pieces[COUNT(stacks->pieces)] = {
        {registers->value[REGISTER_SP], .at_rest = true}};

    for (size_t last = 0, wanted = FIRST_READ;;) {
        struct stack_copy *piece = &pieces[last];
        uint8_t *bytes = (uint8_t *)buffer_reserve(&stacks->pieces[last], wanted);
        const ssize_t got = process_read_memory(thread->tid, piece->address, bytes, wanted);

        if (got < 0 && errno != EFAULT)
            return NULL;
        piece->bytes = bytes;
        piece->size = (size_t)MAX(got, 0);

        const struct unwound *unwound = stacks_unwind(stacks, thread->process, registers, pieces);

        if (unwound->end != UNWIND_OUT_OF_BYTES)
            return unwound;

        const uint64_t sp = unwound->frames[unwound->count - 1].sp;

        /* A signal's handler may have a stack of its own. */
        if (sp - piece->address > piece->size && ++last < COUNT(pieces)) {
            piece->outer = &pieces[last];
            pieces[last].address = sp;
            wanted = FIRST_READ;
        } else if (last == COUNT(pieces) || piece->size < wanted || (wanted *= 4) > LARGEST_READ) {
            return unwound;
        }
    }
}

static int64_t add_node(struct stacks *stacks, int64_t caller, int64_t frame)
{
    const uint64_t key = pair_key((uint32_t)caller, (uint32_t)frame);
    int64_t id = (int64_t)map_get(&stacks->nodes, key);

    if (!id) {
        id = writer_define(stacks->capture->writer,
                           &(struct record){RECORD_STACK, .stack = {0, caller, frame}});
        map_put(&stacks->nodes, key, (uint64_t)id);
    }
    return id;
}

static int64_t add_line(struct stacks *stacks, int64_t caller, uint32_t function, uint32_t line)
{
    int64_t frame = (int64_t)map_get(&stacks->source_frames, pair_key(function, line));

    if (!frame) {
        frame = namer_add_source_frame(stacks->namer, function, line);
        map_put(&stacks->source_frames, pair_key(function, line), (uint64_t)frame);
    }
    return add_node(stacks, caller, frame);
}

int64_t stacks_add_name(struct stacks *stacks, int64_t caller, const char *name)
{
    const uint64_t key = hash_text(name);
    uint32_t function = (uint32_t)map_get(&stacks->functions_by_name, key);

    if (!function) {
        function = namer_add_function(stacks->namer,
                                      (struct function_record){.name = name, .system_name = name});
        map_put(&stacks->functions_by_name, key, function);
    }
    return add_line(stacks, caller, function, 0);
}

static int64_t add_address(struct stacks *stacks, struct process *process, int64_t caller,
                           uint64_t address)
{
    uint64_t elf_address;
    struct module *module = address_space_find(process->space, address, &elf_address);

    if (!module)
        return address == UNKNOWN_CALLER ? stacks_add_name(stacks, caller, FRAME_UNKNOWN) : caller;

    const uint64_t key = hash_mix(module_identity(module)->index) ^ elf_address;
    int64_t frame = (int64_t)map_get(&stacks->frames, key);

    if (!frame) {
        frame = namer_add_frame(stacks->namer, module, elf_address);
        map_put(&stacks->frames, key, (uint64_t)frame);
    }
    return add_node(stacks, caller, frame);
}

/* The root of a cut stack. Its system name is the reason. */
static int64_t add_cut(struct stacks *stacks, struct process *process,
                       const struct unwound *unwound)
{
    char *reason = address_space_explain_cut(process->space, unwound);
    const struct function_record function = {.name = FRAME_TRUNCATED, .system_name = reason};
    const int64_t id = add_line(stacks, 0, namer_add_function(stacks->namer, function), 0);

    free(reason);
    return id;
}

/* The SP is left out: the same calls at another depth, or in another thread, are one stack. */
static uint64_t hash_frame(uint64_t callers, const struct stack_frame *frame)
{
    if (frame->kind != MACHINE_FRAME)
        callers = hash_mix(callers ^ pair_key(frame->kind, frame->code));
    return hash_mix(callers ^ frame->position);
}

int64_t stacks_add(struct stacks *stacks, struct process *process, const struct unwound *unwound,
                   size_t skip)
{
    const struct stack_frame *frames = unwound->frames;
    uint64_t keys[UNWIND_MAX_FRAMES + 1]; /* of each frame with its callers */
    size_t known = skip;
    int64_t id = 0;

    keys[unwound->count] = hash_mix(address_space_version(process->space) << 8 | unwound->end);
    for (size_t i = unwound->count; i-- > skip;)
        keys[i] = hash_frame(keys[i + 1], &frames[i]);
    while (known < unwound->count && stacks->memos[keys[known] % MEMO_SIZE].key != keys[known])
        known++;
    if (known < unwound->count)
        id = stacks->memos[keys[known] % MEMO_SIZE].id;
    else if (unwound->end != UNWIND_COMPLETE || skip >= unwound->count)
        id = add_cut(stacks, process, unwound);
    for (size_t i = known; i-- > skip;) {
        id = frames[i].kind == MACHINE_FRAME
                 ? add_address(stacks, process, id, frames[i].position)
                 : add_line(stacks, id, frames[i].code, (uint32_t)frames[i].position);
        stacks->memos[keys[i] % MEMO_SIZE] = (struct memo){keys[i], id};
    }
    return stacks->latest = id;
}

const struct unwound *stacks_latest(const struct stacks *stacks, int64_t stack)
{
    return stack == stacks->latest ? &stacks->unwound : NULL;
}

void stacks_extend_latest(struct stacks *stacks, int64_t stack, int64_t longer)
{
    if (stack == stacks->latest)
        stacks->latest = longer;
}

bool stacks_latest_word(const struct stacks *stacks, uint64_t address, uint64_t *word)
{
    return stack_read(&stacks->copy, address, word);
}
