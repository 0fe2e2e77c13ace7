/* The names that a JIT compiler writes to /tmp/perf-PID.map, as lines of "START SIZE name".
 *
 * The file only grows, so it is read onward from where the last reading stopped. It has no times:
 * where an address is used twice, a sample gets the function that had been announced when the
 * sample was unwound. Entries are chained by page, newest first. */
#include "runtime/runtime.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "symbols/elf/locate.h"
#include "symbols/names.h"
#include "unwind/code.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PAGE_BITS = 10,
    ADDRESS_BITS = 48,
    MAX_GENERATION = (1 << 15) - 1,
    MAX_FUNCTION_SIZE = 16 << 20,
    MAX_LINKS = 1 << 22,
    MAX_FILE_SIZE = 512 << 20,
    CHUNK = 1 << 16, /* also the longest line */
};
#define POLL_PERIOD (2 * MILLISECOND)

struct link {
    uint64_t start;
    const char *name;
    uint32_t size, older; /* index + 1 */
};

struct jit_map {
    pthread_mutex_t lock;
    pid_t pid, inner_pid;
    uid_t owner;
    int64_t started;        /* when the process did, in real time */
    struct jit_map *parent; /* It is asked about code that this map does not name. */
    const char *advice, *problem;
    int fd;
    bool closed;
    off_t offset;
    int64_t next_poll;
    uint64_t reuses;
    ARRAY(struct link) links;
    struct map pages; /* to the newest link's index + 1 */
    struct arena names;
    bool is_python;
    uint8_t
        after_call[TRAMPOLINE_END_SIZE]; /* The last read stands in once the process has ended. */
};

static const char *advice_for(const char *program)
{
    if (strncmp(program, "node", 4) == 0)
        return "JavaScript functions have no names: run node with --perf-basic-prof "
               "--interpreted-frames-native-stack";
    return "generated code has no names: have its compiler write /tmp/perf-PID.map";
}

static bool read_proc(pid_t pid, const char *name, struct buffer *into)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return file_read(path, CHUNK, into, NULL);
}

/* The process names the file by the id that it has in its own namespace. */
static void learn_about_process(struct jit_map *map)
{
    struct buffer text = {0};
    char path[64], program[PATH_MAX] = "";
    const char *at;

    if (read_proc(map->pid, "status", &text)) {
        if ((at = strstr(buffer_text(&text), "\nUid:")) && (at = strchr(at + 6, '\t')))
            map->owner = (uid_t)strtoul(at, NULL, 10);
        if ((at = strstr(buffer_text(&text), "\nNSpid:")))
            for (at += strlen("\nNSpid:"); *at == '\t';)
                map->inner_pid = (pid_t)strtol(at, (char **)&at, 10);
    }
    if (read_proc(map->pid, "stat", &text) && (at = strrchr(buffer_text(&text), ')'))) {
        for (int field = 2; at && field < 22; field++)
            at = strchr(at + 1, ' ');
        if (at)
            map->started = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) +
                           strtoll(at, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK));
    }
    snprintf(path, sizeof path, "/proc/%d/exe", map->pid);
    if (readlink(path, program, sizeof program - 1) < 0)
        *program = '\0';
    map->is_python = strncmp(path_last_part(program), "python", 6) == 0;
    map->advice = advice_for(path_last_part(program));
    buffer_free(&text);
}

static void *adopt(pid_t pid, void *parent)
{
    struct jit_map *map = NEW(struct jit_map);

    pthread_mutex_init(&map->lock, NULL);
    map->pid = map->inner_pid = pid;
    map->owner = geteuid();
    map->started = clock_read(CLOCK_REALTIME) - 10 * SECOND;
    map->parent = parent;
    map->fd = -1;
    map->closed = pid <= 0;
    learn_about_process(map);
    return map;
}

static void open_file(struct jit_map *map)
{
    char path[96];
    struct stat status;

    snprintf(path, sizeof path, "/proc/%d/root/tmp", map->pid);
    if (access(path, X_OK) != 0 && map->inner_pid == map->pid)
        snprintf(path, sizeof path, "/tmp");
    snprintf(path + strlen(path), 32, "/perf-%d.map", map->inner_pid);
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;

    const int fd = open_regular(path, &status);

    if (fd < 0)
        return;
    /* Anyone can write to /tmp, and an earlier process with this id may have left its file. */
    if (status.st_uid != map->owner && status.st_uid != 0)
        map->problem = "its /tmp/perf-PID.map belongs to another user and was ignored: remove it";
    else if (status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec + SECOND >= map->started)
        map->fd = fd;
    if (map->fd < 0)
        close(fd);
}

static const struct link *link_at(const struct jit_map *map, uint64_t number)
{
    return number ? &map->links.items[number - 1] : NULL;
}

static void add_line(struct jit_map *map, char *line)
{
    const uint64_t start = strtoull(line, &line, 16), size = strtoull(line, &line, 16);
    bool reused = false;

    if (*line++ != ' ' || !*line || !size || size > MAX_FUNCTION_SIZE || start >> ADDRESS_BITS ||
        map->links.count >= MAX_LINKS)
        return;

    const char *name = arena_copy(&map->names, line, strlen(line));

    for (uint64_t page = start >> PAGE_BITS; page <= (start + size - 1) >> PAGE_BITS; page++) {
        const uint32_t older = (uint32_t)map_put(&map->pages, page, map->links.count + 1);

        for (const struct link *old = link_at(map, older); old && !reused;
             old = link_at(map, old->older))
            reused = old->start < start + size && start < old->start + old->size;
        ARRAY_PUSH(map->links, (struct link){start, name, (uint32_t)size, older});
    }
    map->reuses += reused;
}

static void read_more(struct jit_map *map)
{
    static _Thread_local char chunk[CHUNK];

    if (map->fd < 0 && !map->closed)
        open_file(map);
    while (map->fd >= 0 && map->offset < MAX_FILE_SIZE) {
        const ssize_t size = pread(map->fd, chunk, sizeof chunk, map->offset);
        char *line = chunk;

        if (size <= 0)
            return;
        for (char *end; (end = memchr(line, '\n', (size_t)(chunk + size - line))); line = end + 1) {
            *end = '\0';
            add_line(map, line);
        }
        /* A line without its end is still being written, unless it fills the chunk. */
        map->offset += line == chunk && size == CHUNK ? size : line - chunk;
        if (size < CHUNK)
            return;
    }
}

static uint64_t count_reuses(void *code)
{
    struct jit_map *map = code;
    const int64_t now = clock_now();

    pthread_mutex_lock(&map->lock);
    if (now >= map->next_poll) {
        read_more(map);
        map->next_poll = now + (map->fd < 0 ? 25 : 1) * POLL_PERIOD;
    }

    const uint64_t reuses = map->reuses;

    pthread_mutex_unlock(&map->lock);
    return reuses;
}

/* Counts the functions that have held `address`, and gives the name of the one `skip` before the
 * newest. */
static uint64_t count_holders(const struct jit_map *map, uint64_t address, uint64_t skip,
                              const char **name)
{
    uint64_t count = 0;

    for (const struct link *link = link_at(map, map_get(&map->pages, address >> PAGE_BITS)); link;
         link = link_at(map, link->older))
        if (address - link->start < link->size && count++ == skip && name)
            *name = link->name;
    return count;
}

/* A place is an address with, in its top bits, which of the functions that have lain there is the
 * one that lies there now. */
static uint64_t place_of(void *code, uint64_t address)
{
    struct jit_map *map = code;

    pthread_mutex_lock(&map->lock);
    if (map->fd >= 0 || !map->next_poll)
        read_more(map);

    const uint64_t count = count_holders(map, address, 0, NULL);

    pthread_mutex_unlock(&map->lock);
    return address | MIN(count ? count - 1 : 0, MAX_GENERATION) << ADDRESS_BITS;
}

static const char *name_at(struct jit_map *map, uint64_t place)
{
    const uint64_t generation = place >> ADDRESS_BITS;
    const uint64_t address = place - (generation << ADDRESS_BITS);
    const char *found = NULL;

    pthread_mutex_lock(&map->lock);
    if (!count_holders(map, address, 0, NULL))
        read_more(map);
    count_holders(map, address, count_holders(map, address, 0, NULL) - 1 - generation, &found);
    pthread_mutex_unlock(&map->lock);
    return found || !map->parent ? found : name_at(map->parent, address);
}

static bool find_names(void *code, uint64_t place, struct names *names)
{
    struct jit_map *map = code;
    const char *name = name_at(map, place);

    pthread_mutex_lock(&map->lock);
    names->problem = map->links.count ? NULL : map->problem ? map->problem : map->advice;
    pthread_mutex_unlock(&map->lock);
    names->quality = names->problem ? NAMES_EXPORTED : NAMES_SYMBOLS;
    names->named = name;
    /* Where its functions start is unknown, so all unnamed code is one. */
    names->frames[0].function = names->frames[0].system_name = name ? name : "[anon]+0x0";
    return true;
}

static bool find_rule(void *code, uint64_t address, struct rule *rule)
{
    struct jit_map *map = code;

    if (map->is_python)
        process_read(map->pid, address + 1, map->after_call, sizeof map->after_call);
    *rule = code_trampoline_rule(map->after_call);
    return true;
}

static void close_map(void *code)
{
    struct jit_map *map = code;

    pthread_mutex_lock(&map->lock);
    read_more(map);
    if (map->fd >= 0)
        close(map->fd);
    map->fd = -1;
    map->closed = true;
    pthread_mutex_unlock(&map->lock);
}

static void release(void *code)
{
    struct jit_map *map = code;

    if (map->fd >= 0)
        close(map->fd);
    ARRAY_FREE(map->links);
    map_free(&map->pages);
    arena_free(&map->names);
    pthread_mutex_destroy(&map->lock);
    free(map);
}

const struct runtime jit_runtime = {
    .name = "JIT",
    .release = release,
    .rule = find_rule,
    .names = find_names,
    .adopt = adopt,
    .close = close_map,
    .reuses = count_reuses,
    .place = place_of,
};
