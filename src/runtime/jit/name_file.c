#include "runtime/jit/name_file.h"

#include "base/duty.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "capture/tasks/proc.h"
#include "symbols/elf/locate.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LARGEST_MAP = 512 << 20,
    CHUNK = 1 << 16, /* also the longest line */
    TAIL = 64,
    SEARCH_DUTY = 500,
};
/* A file's time lags by up to one tick of the kernel's. */
#define FILE_TIME_LAG (10 * MILLISECOND)

/* Linux's tools/perf/Documentation/jitdump-specification.txt describes these. */
enum { DUMP_MAGIC = 0x4a695444, DUMP_LOAD = 0, DUMP_MOVE = 1, DUMP_HAS_PROCESSOR_TIMES = 1 };

struct dump_header {
    uint32_t magic, version, size, machine, unused, pid;
    uint64_t time, flags;
};

struct dump_record {
    uint32_t kind, size;
    int64_t time;
    uint32_t pid, tid;
    uint64_t mapped_at;
    union {
        struct {
            uint64_t start, size, index;
            char name[1024];
        } load;
        struct {
            uint64_t from, to, size;
        } move;
    };
};

void name_file_begin(struct name_file *file, pid_t pid)
{
    char text[STATUS_SIZE];
    const char *at;
    struct task_stat stat;

    *file =
        (struct name_file){pid, pid, geteuid(), clock_read(CLOCK_REALTIME) - 10 * SECOND, .fd = -1};
    if (proc_read(text, sizeof text, "/proc/%d/status", pid)) {
        if ((at = strstr(text, "\nUid:")) && (at = strchr(at + 6, '\t')))
            file->owner = (uid_t)strtoul(at, NULL, 10);
        if (proc_field(text, "NSpid") > 0)
            file->inner_pid = (pid_t)proc_field(text, "NSpid");
    }
    if (proc_stat(pid, 0, &stat))
        file->started = clock_read(CLOCK_REALTIME) - (clock_now() - stat.born);
    snprintf(text, sizeof text, "/proc/%d/root/tmp", pid);
    file->folder = open(text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file->folder < 0 && pid > 0 && file->inner_pid == pid)
        file->folder = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void name_file_end(struct name_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    if (file->folder >= 0)
        close(file->folder);
    file->fd = file->folder = -1;
    file->next_search = INT64_MAX;
}

/* Anyone can write to /tmp, and an earlier process with this id may have left its file. */
static bool try_file(struct name_file *file, const char *path)
{
    struct stat status;
    const int fd =
        lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? open_regular(path, &status) : -1;

    if (fd < 0)
        return false;
    if (status.st_uid != file->owner && status.st_uid != 0)
        file->is_foreign = true;
    else if (nanoseconds_of(status.st_mtim) + SECOND >= file->started)
        file->fd = fd;
    if (file->fd < 0)
        close(fd);
    return file->fd >= 0;
}

static void search_for_dump(struct name_file *file)
{
    const int64_t began = duty_begin();
    struct buffer maps = {0};
    struct code_mapping mapping;
    bool is_code;

    proc_read_all(&maps, "/proc/%d/maps", file->pid);
    for (char *text = buffer_text(&maps); file->fd < 0 && maps_next(&text, &mapping, &is_code);)
        if (text_starts_with(path_last_part(mapping.path), "jit-") &&
            text_ends_with(mapping.path, ".dump")) {
            char *path = xasprintf("/proc/%d/root%s", file->pid, mapping.path);

            file->is_dump = try_file(file, path);
            free(path);
        }
    buffer_free(&maps);
    file->next_search = duty_due(clock_now(), began, SEARCH_DUTY);
}

/* The process names the map by the id that it has in its own namespace. */
static void search(struct name_file *file)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/fd/%d/perf-%d.map", file->folder, file->inner_pid);
    if ((file->folder < 0 || !try_file(file, path)) && clock_now() >= file->next_search)
        search_for_dump(file);
}

static uint64_t hash_tail(const struct name_file *file)
{
    char tail[TAIL] = "";
    const off_t size = MIN(file->offset, TAIL);

    return pread(file->fd, tail, (size_t)size, file->offset - size) == size
               ? hash_bytes(tail, sizeof tail)
               : 0;
}

/* Lines of "START SIZE name". `when` has the times between which all were written, and the last
 * came no sooner than `last_write`. */
static void read_map(struct name_file *file, off_t end, struct announcement when,
                     int64_t last_write, struct announcements *all)
{
    static _Thread_local char chunk[CHUNK];

    /* Java writes its whole map anew each time that it is asked. */
    if (file->offset && hash_tail(file) != file->tail_hash)
        file->offset = 0;
    for (ssize_t size = CHUNK; size == CHUNK && file->offset < MIN(end, LARGEST_MAP);) {
        char *line = chunk;

        size = MAX(pread(file->fd, chunk, (size_t)MIN(CHUNK, end - file->offset), file->offset), 0);
        for (char *next; (next = memchr(line, '\n', (size_t)(chunk + size - line))); line = next) {
            struct announcement added = when;

            *next++ = '\0';
            added.start = strtoull(line, &line, 16);
            added.size = strtoull(line, &line, 16);
            added.name = *line == ' ' ? line + 1 : "";
            if (file->offset + (next - chunk) == end)
                added.earliest = MAX(added.earliest, last_write);
            announcements_add(all, added);
        }
        /* A line without its end is still being written, unless it fills the chunk. */
        file->offset += line == chunk && size == CHUNK ? size : line - chunk;
    }
    file->tail_hash = hash_tail(file);
}

static void add_record(struct dump_record *record, struct announcement added,
                       struct announcements *all)
{
    holder_list moved = {0};

    if (record->kind == DUMP_LOAD) {
        record->load.name[sizeof record->load.name - 1] = '\0';
        added.start = record->load.start;
        added.size = record->load.size;
        added.name = record->load.name;
        announcements_add(all, added);
    } else if (record->kind == DUMP_MOVE) {
        announcements_at(all, record->move.from, &moved);
        added.start = record->move.to;
        added.size = record->move.size;
        added.name = moved.count ? moved.items[moved.count - 1]->name : "";
        announcements_add(all, added);
    }
    ARRAY_FREE(moved);
}

static void read_dump(struct name_file *file, off_t end, struct announcement when,
                      struct announcements *all)
{
    const int64_t started = file->started - clock_read(CLOCK_REALTIME) + clock_now() - SECOND;
    struct dump_header header;

    if (!file->offset) {
        if (pread(file->fd, &header, sizeof header, 0) != sizeof header ||
            header.magic != DUMP_MAGIC || header.size < sizeof header)
            return;
        file->offset = header.size;
        file->has_own_times = !(header.flags & DUMP_HAS_PROCESSOR_TIMES);
    }
    for (;;) {
        struct dump_record record = {0};
        struct announcement added = when;

        if (pread(file->fd, &record, sizeof record, file->offset) <= 0 ||
            record.size < offsetof(struct dump_record, pid) || record.size > end - file->offset)
            return;
        /* Other times are those of another clock. */
        if (file->has_own_times && record.time >= started && record.time <= when.latest)
            added.earliest = added.latest = record.time;
        add_record(&record, added, all);
        file->offset += record.size;
    }
}

void name_file_read(struct name_file *file, struct announcements *all)
{
    const int64_t before = file->read_at;
    struct stat status;

    file->read_at = clock_now();
    if (file->fd < 0)
        search(file);
    if (file->fd < 0 || fstat(file->fd, &status) != 0 ||
        (status.st_size == file->offset && nanoseconds_of(status.st_mtim) == file->modified))
        return;
    file->modified = nanoseconds_of(status.st_mtim);

    const int64_t now = clock_now();
    const int64_t last_write = MIN(file->modified - clock_read(CLOCK_REALTIME) + now, now);
    const struct announcement when = {.earliest = before,
                                      .latest = MAX(MIN(last_write + FILE_TIME_LAG, now), before)};

    if (file->is_dump)
        read_dump(file, status.st_size, when, all);
    else
        read_map(file, status.st_size, when, last_write, all);
}
