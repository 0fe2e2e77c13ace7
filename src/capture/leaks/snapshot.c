#include "capture/leaks/snapshot.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "capture/tasks/proc.h"
#include "wire/shared.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WINDOW_PAGES = 4096, LONG_SPAN = 8 << 20, LARGEST_GUARD = 1 << 20, START_BRK_FIELD = 47 };
/* A mapping up to this size is read whatever the kernel says of its pages. */
enum { MODEST_SIZE = 64 << 20 };

#define PAGE ((uint64_t)getpagesize())
#define PAGE_IS_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

struct mapping {
    uint64_t start, end, own_size, resident;
    char rights[5];
    const char *name;
    bool is_device;
};

const struct region *snapshot_region(const struct snapshot *snapshot, uint64_t address)
{
    const size_t index = FIRST_BEYOND(snapshot->regions, address);

    return index < snapshot->regions.count && snapshot->regions.items[index].start <= address
               ? &snapshot->regions.items[index]
               : NULL;
}

uint64_t snapshot_word(const struct snapshot *snapshot, uint64_t address)
{
    const struct region *region = snapshot_region(snapshot, address);

    return region ? region_word(region, address) : 0;
}

void snapshot_erase(struct snapshot *snapshot, struct span span)
{
    const struct region *region = snapshot_region(snapshot, span.start);

    for (size_t i = FIRST_BEYOND(snapshot->touched, span.start);
         region && i < snapshot->touched.count; i++) {
        const uint64_t start = MAX(span.start, snapshot->touched.items[i].start);
        const uint64_t end = MIN(MIN(span.end, region->end), snapshot->touched.items[i].end);

        if (start >= end)
            break;
        memset(region->bytes + (start - region->start), 0, end - start);
    }
}

static enum region_kind kind_of(const struct mapping *mapping)
{
    const char *file = path_last_part(mapping->name);

    if (mapping->rights[3] == 's')
        return REGION_SHARED;
    if (strcmp(mapping->name, "[stack]") == 0)
        return REGION_STACK;
    if (*mapping->name != '/')
        return REGION_ANONYMOUS;
    return text_starts_with(file, "libc.so") || text_starts_with(file, "libc-2.") ? REGION_LIBC
                                                                                  : REGION_FILE;
}

/* Memory that is protected now may have been written to before. */
static bool may_hold_pointers(const struct mapping *mapping)
{
    const bool is_writable = mapping->rights[1] == 'w';

    if (mapping->is_device || strstr(mapping->name, "/memfd:" SHARED_NAME_PREFIX))
        return false;
    if (kind_of(mapping) == REGION_SHARED)
        return is_writable || mapping->resident;
    return mapping->own_size || (is_writable && mapping->end - mapping->start <= MODEST_SIZE);
}

static void add_mapping(struct snapshot *snapshot, const struct mapping *mapping,
                        const struct mapping *below)
{
    struct region *last =
        snapshot->regions.count ? &snapshot->regions.items[snapshot->regions.count - 1] : NULL;
    const enum region_kind kind = kind_of(mapping);
    const bool is_guarded = below->end == mapping->start && strcmp(below->rights, "---p") == 0 &&
                            below->end - below->start <= LARGEST_GUARD;

    if (!may_hold_pointers(mapping) || (last && last->end > mapping->start))
        return;
    snapshot->size += MAX(mapping->own_size, mapping->resident);
    if (last && last->end == mapping->start && kind == REGION_ANONYMOUS && last->kind == kind)
        last->end = mapping->end;
    else
        ARRAY_PUSH(snapshot->regions, (struct region){mapping->start, mapping->end, kind,
                                                      is_guarded ? mapping->end : 0});
}

static uint64_t size_in(const char *line, const char *field)
{
    return text_starts_with(line, field) ? strtoull(line + strlen(field), NULL, 10) * 1024 : 0;
}

static bool list_regions(struct snapshot *snapshot, pid_t tid)
{
    struct mapping mapping = {0}, below = {0};
    struct buffer text = {0};
    const bool is_read = proc_read_all(&text, "/proc/%d/smaps", tid);

    for (char *rest = (char *)buffer_text(&text), *line; is_read && (line = strsep(&rest, "\n"));) {
        struct mapping next = {0};
        int name = 0;

        if (!*line || line[strspn(line, "0123456789abcdef")] == '-') {
            if (mapping.start < mapping.end)
                add_mapping(snapshot, &mapping, &below);
            /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote it. */
            sscanf(line, "%lx-%lx %4s %*s %*s %*s %n", &next.start, &next.end, next.rights, &name);
            next.name = line + name;
            below = mapping;
            mapping = next;
        }
        mapping.own_size += size_in(line, "Anonymous:") + size_in(line, "Swap:") +
                            size_in(line, "Private_Hugetlb:") + size_in(line, "Shared_Hugetlb:");
        mapping.resident += size_in(line, "Rss:");
        mapping.is_device |=
            text_starts_with(line, "VmFlags:") && (strstr(line, " io") || strstr(line, " pf"));
    }
    buffer_free(&text);
    return is_read && snapshot->regions.count;
}

static uint64_t find_break_start(pid_t tid)
{
    char stat[STAT_SIZE];
    const char *at = proc_read(stat, sizeof stat, "/proc/%d/stat", tid) ? strrchr(stat, ')') : NULL;

    for (int field = 2; at && field < START_BRK_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

static uint64_t memory_available(void)
{
    char text[STATUS_SIZE];
    const int64_t machine =
        proc_read(text, sizeof text, "/proc/meminfo") ? proc_field(text, "MemAvailable") : -1;
    const uint64_t limit =
        proc_read(text, sizeof text, "/sys/fs/cgroup/memory.max") ? strtoull(text, NULL, 10) : 0;
    const int64_t used =
        proc_read(text, sizeof text, "/sys/fs/cgroup/memory.stat") ? proc_field(text, "anon") : 0;

    return MIN(machine < 0 ? UINT64_MAX : (uint64_t)machine * 1024,
               limit ? limit - MIN((uint64_t)MAX(used, 0), limit) : UINT64_MAX);
}

/* A server may keep its only pointer to a connection in the kernel's set of descriptors. */
static void add_epoll_data(struct snapshot *snapshot, pid_t tid)
{
    DIR *folder = fdopendir(proc_open("/proc/%d/fd", tid));
    struct buffer text = {0};

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char target[32] = "";

        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            !strstr(target, "[eventpoll]") ||
            !proc_read_all(&text, "/proc/%d/fdinfo/%s", tid, entry->d_name))
            continue;
        for (const char *at = buffer_text(&text); (at = strstr(at, "data:"));)
            ARRAY_PUSH(snapshot->kernel_words, strtoull(at += strlen("data:"), NULL, 16));
    }
    if (folder)
        closedir(folder);
    buffer_free(&text);
}

/* The file in /proc is slower, but reads protected pages too. What neither reads holds nothing. */
static void copy_span(struct snapshot *snapshot, const struct region *region, struct span span,
                      pid_t tid, int memory)
{
    struct span *last =
        snapshot->touched.count ? &snapshot->touched.items[snapshot->touched.count - 1] : NULL;

    if (last && last->end == span.start && span.start != region->start)
        last->end = span.end;
    else
        ARRAY_PUSH(snapshot->touched, span);
    /* Page faults in the copy would take most of the time. */
    if (span.end - span.start >= LONG_SPAN)
        madvise(region->bytes + (span.start - region->start), span.end - span.start, MADV_HUGEPAGE);
    for (uint64_t at = span.start; at < span.end;) {
        uint8_t *to = region->bytes + (at - region->start);
        ssize_t got = process_read_memory(tid, at, to, span.end - at);

        got = got > 0 ? got : pread(memory, to, span.end - at, (off_t)at);
        at += got > 0 ? (uint64_t)got : PAGE;
    }
}

static bool copy_region(struct snapshot *snapshot, const struct region *region, pid_t tid,
                        const int files[2], int64_t deadline)
{
    const bool is_whole =
        region->kind == REGION_SHARED && region->end - region->start <= MODEST_SIZE;
    uint64_t entries[WINDOW_PAGES];

    for (uint64_t at = region->start; at < region->end; at += WINDOW_PAGES * PAGE) {
        const size_t count = MIN(WINDOW_PAGES, (region->end - at) / PAGE);
        const size_t size = count * sizeof *entries;

        if (clock_now() > deadline)
            return false;
        if (is_whole ||
            pread(files[0], entries, size, (off_t)(at / PAGE * sizeof *entries)) != (ssize_t)size)
            memset(entries, UINT8_MAX, size);
        for (size_t first = 0, end = 0; first < count; first = ++end) {
            while (end < count && (entries[end] & PAGE_IS_PRESENT_OR_SWAPPED))
                end++;
            if (end > first)
                copy_span(snapshot, region, (struct span){at + first * PAGE, at + end * PAGE}, tid,
                          files[1]);
        }
    }
    return true;
}

static bool can_read(pid_t tid, int memory, uint64_t address)
{
    char byte;

    return process_read_memory(tid, address, &byte, 1) == 1 ||
           pread(memory, &byte, 1, (off_t)address) == 1;
}

static bool copy_regions(struct snapshot *snapshot, pid_t tid, const int files[2], int64_t deadline,
                         struct error *error)
{
    const uint64_t witness = snapshot->regions.items[0].start;

    if (files[1] < 0 || !can_read(tid, files[1], witness))
        return FAIL(error, "its memory cannot be read (%s)", strerror(errno));
    ARRAY_EACH (region, snapshot->regions) {
        void *bytes = mmap(NULL, region->end - region->start, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        if (bytes == MAP_FAILED)
            return FAIL(error, "there is no room for a copy of its memory (ulimit -v)");
        region->bytes = bytes;
        if (!copy_region(snapshot, region, tid, files, deadline))
            return FAIL(error, "copying its memory would have held it too long");
    }
    add_epoll_data(snapshot, tid);
    return can_read(tid, files[1], witness) || FAIL(error, "it was killed during the scan");
}

bool snapshot_take(struct snapshot *snapshot, pid_t tid, int64_t deadline, struct error *error)
{
    if (!list_regions(snapshot, tid))
        return FAIL(error, "its mappings cannot be read, as after a change of user");
    if (snapshot->size > memory_available() / 3 * 2)
        return FAIL(error, "a copy of its %s would not fit in memory",
                    format_bytes((int64_t)snapshot->size).text);
    snapshot->break_start = find_break_start(tid);

    const int files[2] = {proc_open("/proc/%d/pagemap", tid), proc_open("/proc/%d/mem", tid)};
    const bool is_copied = copy_regions(snapshot, tid, files, deadline, error);

    for (size_t i = 0; i < COUNT(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    return is_copied;
}

void snapshot_free(struct snapshot *snapshot)
{
    ARRAY_EACH (region, snapshot->regions)
        if (region->bytes)
            munmap(region->bytes, region->end - region->start);
    ARRAY_FREE(snapshot->regions);
    ARRAY_FREE(snapshot->touched);
    ARRAY_FREE(snapshot->kernel_words);
}
