#include "recording/writer.h"

#include "base/array.h"
#include "base/file.h"
#include "base/id_map.h"
#include "recording/chunk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_TARGET = 1 << 20, UNWRITTEN_LIMIT = 32 << 20, RUN_ID = 1, MOST_PLACES_TRIED = 100 };

struct definition {
    uint32_t segment; /* the last one that holds it */
    uint32_t size;
    char encoded[];
};

struct writer {
    char *path;
    int folder; /* held open, so that it may be renamed; -1 for memory */
    int fd, failure;
    bool was_deleted;
    struct live_reader *live_reader;
    struct segment_state segment;
    size_t previous_size;
    struct buffer standing; /* the records that each segment repeats */
    int64_t standing_clock;
    int64_t clock;
    struct buffer records, unwritten, scratch;
    struct chunk_codec codec;
    struct id_map definitions[RECORD_TYPE_LIMIT];
    int64_t last_id[RECORD_TYPE_LIMIT];
};

static void replace(struct writer *writer, enum record_type type, int64_t id,
                    struct definition *definition)
{
    free((void *)(uintptr_t)id_map_put(&writer->definitions[type], (uint64_t)id,
                                       (uintptr_t)definition));
}

static void store(struct writer *writer, const struct record *record, int64_t id, uint32_t segment)
{
    int64_t clock = record->time;

    writer->scratch.size = 0;
    record_encode(record, &clock, &writer->scratch);

    struct definition *definition = xmalloc(sizeof *definition + writer->scratch.size);

    definition->segment = segment;
    definition->size = (uint32_t)writer->scratch.size;
    memcpy(definition->encoded, writer->scratch.bytes, definition->size);
    replace(writer, record->type, id, definition);
}

static struct definition *find(struct writer *writer, enum record_type type, int64_t id)
{
    return (void *)(uintptr_t)id_map_get(&writer->definitions[type], (uint64_t)id);
}

bool writer_definition(struct writer *writer, enum record_type type, int64_t id,
                       struct record *definition)
{
    const struct definition *stored = find(writer, type, id);
    int64_t clock = writer->clock;

    if (!stored)
        return false;

    struct cursor in = cursor_over(stored->encoded, stored->size);

    return record_decode(&in, &clock, definition);
}

void writer_mention(struct writer *writer, enum record_type type, int64_t id)
{
    struct definition *stored = find(writer, type, id);
    struct record record;

    if (!stored || stored->segment == writer->segment.number)
        return;
    if (stored->segment)
        writer->segment.repeated += stored->size;
    stored->segment = writer->segment.number;
    if (writer_definition(writer, type, id, &record))
        writer_add(writer, &record);
}

int64_t writer_define(struct writer *writer, struct record *definition)
{
    if (!definition->id)
        definition->id = ++writer->last_id[definition->type];

    const struct definition *old = find(writer, definition->type, definition->id);
    const int64_t id = definition->id;
    const bool was_written = old && old->segment;

    store(writer, definition, id, 0);
    /* Also if only an earlier segment holds it: a name may be found long after its sample. */
    if (was_written)
        writer_mention(writer, definition->type, id);
    return id;
}

void writer_forget(struct writer *writer, enum record_type type, int64_t id)
{
    replace(writer, type, id, NULL);
}

static void append(struct writer *writer, const struct record *record)
{
    struct reference references[RECORD_MAX_REFERENCES];
    const size_t count = record_references(record, references);

    for (size_t i = 0; i < count; i++)
        writer_mention(writer, references[i].type, references[i].id);

    const size_t size = writer->records.size;

    record_encode(record, &writer->clock, &writer->records);
    writer->segment.unpacked += writer->records.size - size;
    if (writer->records.size >= CHUNK_TARGET)
        writer_flush(writer);
}

void writer_add(struct writer *writer, const struct record *record)
{
    if (record->type == RECORD_WARNING || record->type == RECORD_ENGINE)
        record_encode(record, &writer->standing_clock, &writer->standing);
    append(writer, record);
}

static int open_folder(const char *path)
{
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* So that no other run takes this one for an earlier one. */
    if (folder >= 0)
        flock(folder, LOCK_EX | LOCK_NB);
    return folder;
}

/* Another run may have taken its place meanwhile; then it is made in DIR-2, DIR-3 and so on. */
static bool remake_folder(struct writer *writer)
{
    const char *name = path_last_part(writer->path);
    const int length = MAX((int)(name - writer->path) - 1, 0);
    char *path = xstrdup(writer->path);

    for (int n = 2; !folder_create_new(path, NULL) && (errno == EEXIST || errno == ENOTDIR) &&
                    n <= MOST_PLACES_TRIED;
         n++) {
        free(path);
        path = xasprintf("%.*s-%d/%s", length, writer->path, n, name);
    }

    const int folder = errno ? -1 : open_folder(path);

    free(path);
    if (folder < 0)
        return false;
    /* Under the same number, which the live reader has. */
    dup3(folder, writer->folder, O_CLOEXEC);
    close(folder);
    return writer->was_deleted = true;
}

static int create_segment(struct writer *writer)
{
    const struct segment_name name = segment_name(writer->segment.number);

    if (writer->folder < 0)
        return memfd_create("segment", MFD_CLOEXEC);

    const int fd = file_create(writer->folder, name.text);

    return fd < 0 && (errno == ENOENT || errno == ESTALE) && remake_folder(writer)
               ? file_create(writer->folder, name.text)
               : fd;
}

static void drop_segment(const struct writer *writer, int fd)
{
    close(fd);
    if (writer->folder >= 0)
        unlinkat(writer->folder, segment_name(writer->segment.number).text, 0);
}

/* A segment appears with its header or not at all. */
static bool open_segment(struct writer *writer)
{
    struct segment_header header = {.version = RECORDING_VERSION};

    memcpy(header.magic, SEGMENT_MAGIC, sizeof header.magic);
    writer->fd = create_segment(writer);

    const bool opened = writer->fd >= 0 && fcntl(writer->fd, F_SETFL, O_APPEND) == 0 &&
                        write_fully(writer->fd, &header, sizeof header);

    writer->failure = opened ? 0 : errno;
    writer->segment.size = sizeof header;
    if (opened) {
        live_reader_add_segment(writer->live_reader, writer->segment.number, writer->fd,
                                writer->segment.start, writer->previous_size);
    } else if (writer->fd >= 0) {
        drop_segment(writer, writer->fd);
        writer->fd = -1;
    }
    return opened;
}

static void write_out(struct writer *writer)
{
    if (writer->fd < 0 && !open_segment(writer))
        return;
    if (write_fully(writer->fd, writer->unwritten.bytes, writer->unwritten.size)) {
        writer->segment.size += writer->unwritten.size;
        writer->unwritten.size = 0;
        writer->failure = 0;
        return;
    }
    writer->failure = errno;
    if (ftruncate(writer->fd, (off_t)writer->segment.size) != 0)
        writer->unwritten.size = 0; /* A second try would store some of the chunks twice. */
}

void writer_flush(struct writer *writer)
{
    if (writer->records.size > 0 && writer->unwritten.size < UNWRITTEN_LIMIT)
        chunk_pack(&writer->codec, &writer->records, &writer->unwritten);
    writer->records.size = 0;
    writer->clock = 0;
    if (writer->unwritten.size > 0)
        write_out(writer);
}

bool writer_restore(struct writer *writer)
{
    struct stat info;

    if (writer->folder < 0 || writer->fd < 0 || fstat(writer->fd, &info) != 0 || info.st_nlink > 0)
        return writer->was_deleted;

    char *bytes = xmalloc((size_t)info.st_size);
    const int fd = create_segment(writer);

    if (fd >= 0 && pread(writer->fd, bytes, (size_t)info.st_size, 0) == info.st_size &&
        write_fully(fd, bytes, (size_t)info.st_size)) {
        close(writer->fd);
        writer->fd = fd;
    } else if (fd >= 0) {
        drop_segment(writer, fd);
    }
    free(bytes);
    return writer->was_deleted = true;
}

bool writer_next_segment(struct writer *writer, int64_t time)
{
    struct cursor standing = cursor_over(writer->standing.bytes, writer->standing.size);
    struct record record;

    writer_flush(writer);
    if (writer->failure || !writer_definition(writer, RECORD_RUN, RUN_ID, &record))
        return false;
    writer_restore(writer);
    close(writer->fd);
    writer->fd = -1;
    writer->previous_size = writer->segment.size;
    writer->segment = (struct segment_state){writer->segment.number + 1, time};
    record.time = time;
    append(writer, &record);
    for (int64_t clock = 0; cursor_left(&standing) && record_decode(&standing, &clock, &record);)
        append(writer, &record);
    return true;
}

void writer_end_opening(struct writer *writer)
{
    writer->segment.repeated = writer->segment.unpacked;
    writer_flush(writer);
}

struct writer *writer_open(const char *folder, const struct run_record *run, struct error *error)
{
    const struct record first = {RECORD_RUN, .run = *run};

    if (folder && !folder_create(folder, error))
        return NULL;

    const int held = folder ? open_folder(folder) : -1;

    if (folder && held < 0) {
        error_set(error, "cannot write in %s: %s", folder, strerror(errno));
        return NULL;
    }

    struct writer *writer = NEW(struct writer);

    writer->path = folder ? xstrdup(folder) : NULL;
    writer->folder = held;
    writer->live_reader = live_reader_new(held);
    writer->fd = -1;
    writer->segment.number = 1;
    store(writer, &first, RUN_ID, writer->segment.number);
    writer_add(writer, &first);
    writer_flush(writer);

    const int cause = writer->failure;

    if (!cause || cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        return writer;
    error_set(error, "cannot write in %s: %s", folder ? folder : "memory", strerror(cause));
    writer_close(writer);
    return NULL;
}

void writer_close(struct writer *writer)
{
    writer_flush(writer);
    if (writer->fd >= 0)
        close(writer->fd);
    for (size_t type = 0; type < RECORD_TYPE_LIMIT; type++)
        id_map_free(&writer->definitions[type], free);
    buffer_free(&writer->records);
    buffer_free(&writer->unwritten);
    buffer_free(&writer->scratch);
    buffer_free(&writer->standing);
    live_reader_free(writer->live_reader);
    chunk_codec_free(&writer->codec);
    if (writer->folder >= 0)
        close(writer->folder);
    free(writer->path);
    free(writer);
}

struct segment_state writer_segment(const struct writer *writer)
{
    return writer->segment;
}

struct live_reader *writer_live_reader(const struct writer *writer)
{
    return writer->live_reader;
}

int writer_failure(const struct writer *writer)
{
    return writer->failure;
}

const struct buffer *writer_unwritten(const struct writer *writer)
{
    return &writer->unwritten;
}
