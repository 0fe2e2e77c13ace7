#include "recording/reader.h"

#include "base/array.h"
#include "base/clock.h"
#include "recording/chunk.h"
#include "recording/range_filter.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Segments that begin this long after a range are not searched for its names. */
#define LONGEST_NAMING (600 * SECOND)
#define LATEST_TIME (INT64_C(1) << 62)

/* Segments are mapped, so they stay readable if the recorder drops them meanwhile. */
struct segment {
    const char *bytes;
    size_t size;
    size_t header_size; /* 0 if it has none that is sound */
    bool mapped;
};

struct reader {
    ARRAY(struct segment) segments;
    size_t next_segment, damage;
    struct cursor chunks, records;
    int64_t clock;
    struct buffer unpacked;
    struct chunk_codec codec;
    struct range range;
    struct range_filter *filter;
};

static int is_segment(const struct dirent *entry)
{
    return is_segment_name(entry->d_name);
}

static bool check_header(struct segment *segment, const char *path, struct error *error)
{
    struct segment_header header;

    if (segment->size < sizeof header)
        return true;
    memcpy(&header, segment->bytes, sizeof header);
    if (memcmp(header.magic, SEGMENT_MAGIC, sizeof header.magic) != 0)
        return true;
    segment->header_size = sizeof header;
    return header.version <= RECORDING_VERSION ||
           FAIL(error, "%s has format version %u, and this Vigil reads up to %d: use a newer Vigil",
                path, header.version, RECORDING_VERSION);
}

static void unmap_segments(struct reader *reader)
{
    ARRAY_EACH (segment, reader->segments)
        if (segment->mapped)
            munmap((void *)segment->bytes, segment->size);
    ARRAY_FREE(reader->segments);
}

struct reader *reader_new(const struct range *range)
{
    struct reader *reader = NEW(struct reader);

    reader->range = *range;
    reader->filter = range_filter_new(range);
    return reader;
}

bool reader_add_descriptor(struct reader *reader, int fd, size_t size, const char *name,
                           struct error *error)
{
    struct stat info;

    if (fd < 0 || fstat(fd, &info) != 0)
        return FAIL(error, "cannot read %s: %s", name, strerror(errno));
    if (!(size = MIN(size, (size_t)info.st_size)))
        return true;

    const void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return FAIL(error, "cannot read %s: %s", name, strerror(errno));
    ARRAY_PUSH(reader->segments, (struct segment){bytes, size, .mapped = true});
    return check_header(&reader->segments.items[reader->segments.count - 1], name, error);
}

/* One that has just been dropped is left out, with those before it, so that there is no gap. */
static bool add_segment(struct reader *reader, const char *folder, const char *name,
                        struct error *error)
{
    char *path = xasprintf("%s/%s", folder, name);
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool is_gone = fd < 0 && errno == ENOENT;
    const bool added = is_gone || reader_add_descriptor(reader, fd, SIZE_MAX, path, error);

    if (is_gone)
        unmap_segments(reader);
    if (fd >= 0)
        close(fd);
    free(path);
    return added;
}

static bool next_stored(struct reader *reader, struct record *record);

/* -1 if that cannot be told. */
static int64_t segment_start(const char *folder, const char *name)
{
    struct reader *reader = reader_new(&WHOLE_RANGE);
    struct record record;
    const bool is_known = add_segment(reader, folder, name, NULL) && next_stored(reader, &record) &&
                          record.type == RECORD_RUN;

    reader_close(reader);
    return is_known ? record.time : -1;
}

/* How many segments are known to begin by `time`. A damaged one makes the answer too low. */
static int count_begun(const char *folder, struct dirent **entries, int count, int64_t time)
{
    return (int)FIRST_INDEX(i, (size_t)count,
                            (uint64_t)segment_start(folder, entries[i]->d_name) >
                                (uint64_t)MAX(time, 0));
}

struct reader *reader_open_range(const char *folder, const struct buffer *unwritten,
                                 const struct range *range, struct error *error)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_segment, versionsort);

    if (count < 0) {
        error_set(error, "cannot read the recording %s: %s", folder, strerror(errno));
        return NULL;
    }

    struct reader *reader = reader_new(range);
    const int first =
        range->from ? MAX(count_begun(folder, entries, count, range->from) - 1, 0) : 0;
    bool sound = true;

    for (int i = first; i < count && sound; i++) {
        sound = add_segment(reader, folder, entries[i]->d_name, error);
        if (range->to < LATEST_TIME &&
            segment_start(folder, entries[i]->d_name) > range->to + LONGEST_NAMING)
            break;
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    if (!sound) {
        reader_close(reader);
        return NULL;
    }
    if (unwritten && unwritten->size)
        ARRAY_PUSH(reader->segments, (struct segment){unwritten->bytes, unwritten->size});
    return reader;
}

struct reader *reader_open(const char *folder, struct error *error)
{
    return reader_open_range(folder, NULL, &WHOLE_RANGE, error);
}

void reader_close(struct reader *reader)
{
    unmap_segments(reader);
    range_filter_free(reader->filter);
    buffer_free(&reader->unpacked);
    chunk_codec_free(&reader->codec);
    free(reader);
}

static bool next_chunk(struct reader *reader)
{
    while (
        !chunk_unpack_next(&reader->codec, &reader->chunks, &reader->unpacked, &reader->damage)) {
        if (reader->next_segment == reader->segments.count)
            return false;

        const struct segment *segment = &reader->segments.items[reader->next_segment++];

        reader->chunks = cursor_over(segment->bytes + segment->header_size,
                                     segment->size - segment->header_size);
    }
    reader->records = cursor_over(reader->unpacked.bytes, reader->unpacked.size);
    reader->clock = 0;
    return true;
}

static bool next_stored(struct reader *reader, struct record *record)
{
    for (;;) {
        const size_t left = cursor_left(&reader->records);

        if (left == 0) {
            if (!next_chunk(reader))
                return false;
        } else if (!record_decode(&reader->records, &reader->clock, record)) {
            reader->damage += left;
        } else if (record->type) {
            return true;
        }
    }
}

bool reader_next(struct reader *reader, struct record *record)
{
    while (!range_filter_next(reader->filter, record)) {
        if (!range_filter_has_enough(reader->filter) && next_stored(reader, record)) {
            if (range_filter_take(reader->filter, record))
                return true;
        } else if (!range_filter_end(reader->filter)) {
            return false;
        }
    }
    return true;
}

const struct range *reader_range(const struct reader *reader)
{
    return range_filter_range(reader->filter);
}

bool reader_extent(const char *folder, struct extent *extent, struct error *error)
{
    struct reader *first = reader_open_range(folder, NULL, &(struct range){0}, error);
    struct reader *last =
        first ? reader_open_range(folder, NULL, &(struct range){LATEST_TIME, LATEST_TIME}, error)
              : NULL;
    struct record record;

    *extent = (struct extent){0};
    if (last && next_stored(first, &record) && record.type == RECORD_RUN)
        extent->first = MIN(MAX(record.time, 0), LATEST_TIME / 4);
    while (last && next_stored(last, &record)) {
        if (record.type == RECORD_RUN)
            extent->started = MIN(MAX(record.run.started, 0), LATEST_TIME);
        if (record.time < LATEST_TIME / 4)
            extent->last = MAX(extent->last, record.time);
    }
    if (first)
        reader_close(first);
    if (last)
        reader_close(last);
    return last;
}

void reader_rewind(struct reader *reader)
{
    range_filter_free(reader->filter);
    reader->filter = range_filter_new(&reader->range);
    reader->next_segment = reader->damage = 0;
    reader->chunks = reader->records = (struct cursor){0};
}

size_t reader_damage(const struct reader *reader)
{
    return reader->damage;
}
