/* Tells the recorder what code is loaded, because a short process is gone before /proc can be read.
 *
 * Wrapping dlopen would change its search path. Instead the agent defines __gmon_start__, which the
 * _init of every shared object calls if anyone defines it. That runs inside the loader, which
 * already holds its lock, and before any of the new code. */
#include "agent/agent.h"

#include "agent/heap/heap.h"
#include "agent/heap/own_calls.h"
#include "agent/loader/imports.h"
#include "agent/loader/lookup.h"
#include "agent/loader/real.h"
#include "agent/python/python.h"
#include "wire/preload.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

enum { GO_BUILD_ID_NOTE = 4 };

static uintptr_t allocator_start, allocator_end;
static const void *vdso, *executable_segments;
static bool has_loader;
static size_t first_modules; /* how many there were at the start */

struct walk {
    size_t count, skip;
    unsigned long long adds;
};

static bool holds(const struct dl_phdr_info *module, const ElfW(Phdr) * segment, uintptr_t address)
{
    return segment->p_type == PT_LOAD &&
           address - (module->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
}

bool module_holds(const struct dl_phdr_info *module, const void *address)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (holds(module, &module->dlpi_phdr[i], (uintptr_t)address))
            return true;
    return false;
}

static const ElfW(Nhdr) *
    find_note(const struct dl_phdr_info *module, const char owner[4], uint32_t type)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        const uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        const size_t round = segment->p_align == 8 ? 7 : 3;
        bool is_loaded = false;

        for (size_t j = 0; segment->p_type == PT_NOTE && j < module->dlpi_phnum; j++)
            is_loaded |= holds(module, &module->dlpi_phdr[j], start) &&
                         (module->dlpi_phdr[j].p_flags & PF_R);
        for (size_t at = 0; is_loaded && at + sizeof(ElfW(Nhdr)) <= segment->p_filesz;) {
            const ElfW(Nhdr) *note = (const void *)(start + at);

            at = (at + sizeof *note + note->n_namesz + round) & ~round;
            at = (at + note->n_descsz + round) & ~round;
            if (at <= segment->p_filesz && note->n_type == type && note->n_namesz == 4 &&
                memcmp(note + 1, owner, 4) == 0)
                return note;
        }
    }
    return NULL;
}

static bool is_go(const struct dl_phdr_info *module)
{
    return find_note(module, "Go\0", GO_BUILD_ID_NOTE);
}

/* musl calls it by the name that was executed, which may be a script's. */
static bool is_executable(const struct dl_phdr_info *module)
{
    return !*module->dlpi_name || (has_loader && module->dlpi_phdr == executable_segments);
}

/* Returns the length of the path, which is made absolute. */
static size_t write_path(const struct dl_phdr_info *module, char *path, size_t room)
{
    const char *name = module->dlpi_name;
    size_t length = 0;

    if (vdso && module_holds(module, vdso)) {
        name = "[vdso]";
    } else if (is_executable(module)) {
        /* With no loader named, the loader itself was run, and is /proc/self/exe. */
        const long got =
            has_loader ? SYSTEM_CALL(READ_LINK, AT_FDCWD, "/proc/self/exe", path, room) : -1;

        if (got > 0)
            return (size_t)got;
        name = program_invocation_name;
    }
    if (*name != '/' && *name != '[' && SYSTEM_CALL(GETCWD, path, room - 1) > 0) {
        length = strlen(path);
        path[length++] = '/';
    }

    const size_t name_length = strnlen(name, room - length);

    memcpy(path + length, name, name_length);
    return length + name_length;
}

static void send_segment(const struct dl_phdr_info *module, const ElfW(Phdr) * segment)
{
    const ElfW(Nhdr) *build_id = find_note(module, ELF_NOTE_GNU, NT_GNU_BUILD_ID);
    const size_t room = *module->dlpi_name == '/' && !is_executable(module)
                            ? strnlen(module->dlpi_name, MESSAGE_MAX_PATH)
                            : MESSAGE_MAX_PATH;
    const uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    const uintptr_t start = module->dlpi_addr + segment->p_vaddr;
    struct outgoing outgoing;
    struct module_message *message =
        message_begin(MESSAGE_MODULE, sizeof *message, room, WAIT_IF_FULL, &outgoing);

    if (!message)
        return;
    message->start = start & ~page_mask;
    message->end = (start + segment->p_memsz + page_mask) & ~page_mask;
    message->offset = segment->p_offset & ~page_mask;
    message->build_id_size = 0;
    if (build_id && build_id->n_descsz <= sizeof message->build_id) {
        message->build_id_size = build_id->n_descsz;
        memcpy(message->build_id, (const char *)(build_id + 1) + 4, build_id->n_descsz);
    }
    message->head.tail = (uint32_t)write_path(module, (char *)(message + 1), room);
    message_finish(&outgoing);
}

static int send_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct walk *walk = context;

    (void)size;
    if (walk->count++ < walk->skip)
        return 0;
    agent.has_go_runtime |= is_go(module);
    if (heap_is_on())
        own_calls_redirect(module);
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_LOAD && (module->dlpi_phdr[i].p_flags & PF_X))
            send_segment(module, &module->dlpi_phdr[i]);
    return 0;
}

static int count_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct walk *walk = context;

    (void)size;
    walk->count++;
    walk->adds = module->dlpi_adds;
    return 0;
}

/* The loader appends to its list, so the new modules are the last ones. */
void modules_send(bool all)
{
    static unsigned long long adds_sent;
    struct walk now = {0};

    real.dl_iterate_phdr(count_module, &now);

    const unsigned long long added = all ? now.count : now.adds - adds_sent;

    adds_sent = now.adds;
    if (added)
        real.dl_iterate_phdr(send_module,
                             &(struct walk){.skip = added < now.count ? now.count - added : 0});
    if (added)
        python_find(all);
}

static int survey_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    (void)context;
    first_modules++;
    agent.has_go_runtime |= is_go(module);
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        if (holds(module, segment, (uintptr_t)real.malloc)) {
            allocator_start = module->dlpi_addr + segment->p_vaddr;
            allocator_end = allocator_start + segment->p_memsz;
        }
        if (holds(module, segment, (uintptr_t)survey_module))
            agent.path[write_path(module, agent.path, sizeof agent.path - 1)] = '\0';
    }
    return 0;
}

void modules_survey(void)
{
    vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
    executable_segments = (const void *)getauxval(AT_PHDR);
    has_loader = getauxval(AT_BASE);
    agent.is_musl = lookup_first("__dls3");
    real.dl_iterate_phdr(survey_module, NULL);
    preload_plain_path(agent.path);
    if (agent.has_go_runtime)
        environment_suit_any_child();
}

bool is_allocator_code(const void *address)
{
    return (uintptr_t)address >= allocator_start && (uintptr_t)address < allocator_end;
}

struct scope {
    const char *name;
    const void *caller;
    size_t count, caller_place, allocator_place; /* from 1 */
    bool is_unique;
};

/* The list cannot change meanwhile. */
static int place_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct scope *scope = context;

    (void)size;
    if (!scope->count++)
        scope->is_unique = lookup_is_unique(scope->name);
    if (module_holds(module, scope->caller))
        scope->caller_place = scope->count;
    if (module_holds(module, (const void *)real.malloc))
        scope->allocator_place = scope->count;
    return 0;
}

bool search_ends_in_allocator(const char *name, const void *after, bool is_libc)
{
    struct scope scope = {name, after};

    real.dl_iterate_phdr(place_module, &scope);
    /* After a module that was opened later come those that it needs, and libc is one. */
    return scope.is_unique &&
           (!after || (scope.caller_place && scope.caller_place < scope.allocator_place) ||
            (is_libc && !agent.is_musl && scope.caller_place > first_modules));
}

EXPORT void __gmon_start__(void);

void __gmon_start__(void)
{
    if (!imports_are_bound())
        return;

    KEEP_ERRNO();

    /* The first call comes before other libraries' constructors, and the agent's own after them. */
    agent_initialize();
    if (agent_link())
        modules_send(false);
}
