#include "recording/reader.h"

#include "base/array.h"
#include "recording/chunk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
};

static int is_segment(const struct dirent *entry)
{
    const size_t digits = strspn(entry->d_name, "0123456789");

    return digits > 0 && strcmp(entry->d_name + digits, SEGMENT_SUFFIX) == 0;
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

static bool add_segment(struct reader *reader, const char *path, struct error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat info;
    void *bytes = MAP_FAILED;

    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd >= 0 && fstat(fd, &info) == 0)
        bytes =
            info.st_size ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (bytes == MAP_FAILED)
        error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    if (bytes == MAP_FAILED || !bytes)
        return !bytes;
    ARRAY_PUSH(reader->segments, (struct segment){bytes, (size_t)info.st_size, .mapped = true});
    return check_header(&reader->segments.items[reader->segments.count - 1], path, error);
}

struct reader *reader_open(const char *folder, const struct buffer *unwritten, struct error *error)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_segment, versionsort);

    if (count < 0) {
        error_set(error, "cannot read the recording %s: %s", folder, strerror(errno));
        return NULL;
    }

    struct reader *reader = NEW(struct reader);
    bool sound = true;

    for (int i = 0; i < count; i++) {
        char *path = xasprintf("%s/%s", folder, entries[i]->d_name);

        sound = sound && add_segment(reader, path, error);
        free(path);
        free(entries[i]);
    }
    free(entries);
    if (!sound) {
        reader_close(reader);
        return NULL;
    }
    if (unwritten && unwritten->size)
        ARRAY_PUSH(reader->segments, (struct segment){unwritten->bytes, unwritten->size});
    return reader;
}

void reader_close(struct reader *reader)
{
    ARRAY_EACH (segment, reader->segments)
        if (segment->mapped)
            munmap((void *)segment->bytes, segment->size);
    ARRAY_FREE(reader->segments);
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

bool reader_next(struct reader *reader, struct record *record)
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

void reader_rewind(struct reader *reader)
{
    reader->next_segment = reader->damage = 0;
    reader->chunks = reader->records = (struct cursor){0};
}

size_t reader_damage(const struct reader *reader)
{
    return reader->damage;
}
