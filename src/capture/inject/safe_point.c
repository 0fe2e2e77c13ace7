#include "capture/inject/safe_point.h"

#include "arch/detour.h"
#include "base/file.h"
#include "capture/stacks/stacks.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>

enum { ROOM_NEEDED = 64 << 10, FRAMES_OF_START = 2 };

static enum code_role role_of(struct module *module)
{
    if (module_export(module, "vigil_start"))
        return CODE_OF_AGENT;
    if (module_export(module, "_rtld_global"))
        return CODE_OF_LOADER;
    if (module_export(module, "__libc_start_main") || module_export(module, "__pthread_key_create"))
        return CODE_OF_LIBC;
    return module_export(module, "malloc") ? CODE_OF_ALLOCATOR : CODE_OF_PROGRAM;
}

void mapped_ranges_read(mapped_ranges *ranges, struct process *process, pid_t tid)
{
    struct buffer maps = {0};

    ranges->count = 0;
    if (proc_read_all(&maps, "/proc/%d/maps", tid))
        address_space_map_text(process->space, process->pid, buffer_text(&maps));
    for (char *rest = (char *)buffer_text(&maps), *line; (line = strsep(&rest, "\n")) && *line;) {
        struct mapped_range range = {strtoull(line, &line, 16)};
        uint64_t elf_address = 0;

        range.end = strtoull(line + 1, &line, 16);
        range.is_first_stack = strstr(line, " [stack]");
        range.is_vdso = strstr(line, " [vdso]");
        if (strnlen(line, 4) == 4 && line[3] == 'x')
            range.module = address_space_find(process->space, range.start, &elf_address);
        range.bias = range.start - elf_address;
        range.role = range.module ? role_of(range.module) : CODE_OF_PROGRAM;
        ARRAY_PUSH(*ranges, range);
    }
    buffer_free(&maps);
}

static const struct mapped_range *range_at(const mapped_ranges *ranges, uint64_t address)
{
    ARRAY_EACH (range, *ranges)
        if (address >= range->start && address < range->end)
            return range;
    return NULL;
}

/* Code that came later than the ranges could be anything. */
static enum code_role role_at(const mapped_ranges *ranges, const struct stack_frame *frame)
{
    const struct mapped_range *range = range_at(ranges, frame->position);

    return range && range->module ? range->role : CODE_OF_LOADER;
}

/* libc may only have started the thread, and be where it waits. */
static bool is_in_program(const struct unwound *unwound, const mapped_ranges *ranges,
                          bool is_waiting)
{
    size_t first = 0, end = unwound->count;

    end -= role_at(ranges, &unwound->frames[end - 1]) != CODE_OF_LIBC;
    for (int i = 0;
         i < FRAMES_OF_START && end && role_at(ranges, &unwound->frames[end - 1]) == CODE_OF_LIBC;
         i++)
        end--;
    while (is_waiting && first < end && role_at(ranges, &unwound->frames[first]) == CODE_OF_LIBC)
        first++;
    for (size_t i = first; i < end; i++)
        if (role_at(ranges, &unwound->frames[i]) != CODE_OF_PROGRAM)
            return false;
    return first < end;
}

bool is_at_safe_point(struct capture *capture, struct process *process,
                      const struct still_thread *thread, const mapped_ranges *ranges)
{
    const uint64_t sp = thread->state.registers.value[REGISTER_SP];
    const struct mapped_range *stack = range_at(ranges, sp);
    const bool is_in_call = thread->state.call.number >= 0;

    if (thread->stop != (PTRACE_EVENT_STOP << 8 | SIGTRAP) ||
        (is_in_call && !machine_is_in_plain_wait(&thread->state)) || !stack ||
        (!stack->is_first_stack && sp - stack->start < ROOM_NEEDED))
        return false;

    const struct unwound *unwound =
        unwind_still(capture, process, thread->tid, &thread->state.registers);

    return is_on_own_stack(process, unwound) && is_in_program(unwound, ranges, is_in_call);
}
