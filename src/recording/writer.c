#include "recording/writer.h"

#include "base/array.h"
#include "base/file.h"
#include "base/map.h"
#include "recording/chunk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CHUNK_TARGET = 1 << 20, UNWRITTEN_LIMIT = 32 << 20, RUN_ID = 1 };

struct definition {
    uint32_t segment; /* the last one that holds it */
    uint32_t size;
    char encoded[];
};

struct writer {
    char *folder;
    int fd, failure;
    uint32_t segment;
    size_t segment_size;
    int64_t clock;
    struct buffer records, unwritten, scratch;
    struct chunk_codec codec;
    struct map definitions[RECORD_TYPE_LIMIT];
    int64_t last_id[RECORD_TYPE_LIMIT];
};

static void store(struct writer *writer, const struct record *record, int64_t id, uint32_t segment)
{
    int64_t clock = record->time;

    writer->scratch.size = 0;
    record_encode(record, &clock, &writer->scratch);

    struct definition *definition = xmalloc(sizeof *definition + writer->scratch.size);

    definition->segment = segment;
    definition->size = (uint32_t)writer->scratch.size;
    memcpy(definition->encoded, writer->scratch.bytes, definition->size);
    writer_forget(writer, record->type, id);
    map_put_pointer(&writer->definitions[record->type], (uint64_t)id, definition);
}

static struct definition *find(struct writer *writer, enum record_type type, int64_t id)
{
    return map_get_pointer(&writer->definitions[type], (uint64_t)id);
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

static void put_in_segment(struct writer *writer, enum record_type type, int64_t id)
{
    struct definition *stored = find(writer, type, id);
    struct record record;

    if (!stored || stored->segment == writer->segment)
        return;
    stored->segment = writer->segment;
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
        put_in_segment(writer, definition->type, id);
    return id;
}

void writer_forget(struct writer *writer, enum record_type type, int64_t id)
{
    free((void *)(uintptr_t)map_remove(&writer->definitions[type], (uint64_t)id));
}

void writer_add(struct writer *writer, const struct record *record)
{
    struct reference references[RECORD_MAX_REFERENCES];
    const size_t count = record_references(record, references);

    for (size_t i = 0; i < count; i++)
        put_in_segment(writer, references[i].type, references[i].id);
    record_encode(record, &writer->clock, &writer->records);
    if (writer->records.size >= CHUNK_TARGET)
        writer_flush(writer);
}

static char *segment_path(const struct writer *writer)
{
    return xasprintf("%s/%06u" SEGMENT_SUFFIX, writer->folder, writer->segment);
}

/* A segment appears with its header or not at all. */
static bool open_segment(struct writer *writer)
{
    struct segment_header header = {.version = RECORDING_VERSION};
    char *path = segment_path(writer);

    memcpy(header.magic, SEGMENT_MAGIC, sizeof header.magic);
    writer->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);

    const bool opened = writer->fd >= 0 && write_fully(writer->fd, &header, sizeof header);

    writer->failure = opened ? 0 : errno;
    writer->segment_size = sizeof header;
    if (!opened && writer->fd >= 0) {
        close(writer->fd);
        unlink(path);
        writer->fd = -1;
    }
    free(path);
    return opened;
}

static void write_out(struct writer *writer)
{
    if (writer->fd < 0 && !open_segment(writer))
        return;
    if (write_fully(writer->fd, writer->unwritten.bytes, writer->unwritten.size)) {
        writer->segment_size += writer->unwritten.size;
        writer->unwritten.size = 0;
        writer->failure = 0;
        return;
    }
    writer->failure = errno;
    if (ftruncate(writer->fd, (off_t)writer->segment_size) != 0)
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

void writer_next_segment(struct writer *writer)
{
    const int64_t clock = writer->clock;

    writer_flush(writer);
    if (writer->failure)
        return;
    close(writer->fd);
    writer->fd = -1;
    writer->segment++;

    struct record run;

    if (writer_definition(writer, RECORD_RUN, RUN_ID, &run)) {
        run.time = clock;
        writer_add(writer, &run);
    }
}

struct writer *writer_open(const char *folder, const struct run_record *run, struct error *error)
{
    const struct record first = {RECORD_RUN, .run = *run};

    if (!folder_create(folder, error))
        return NULL;

    struct writer *writer = NEW(struct writer);

    writer->folder = xstrdup(folder);
    writer->fd = -1;
    writer->segment = 1;
    store(writer, &first, RUN_ID, writer->segment);
    writer_add(writer, &first);
    writer_flush(writer);

    const int cause = writer->failure;

    if (!cause || cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        return writer;
    error_set(error, "cannot write in %s: %s", folder, strerror(cause));
    writer_close(writer);
    return NULL;
}

void writer_close(struct writer *writer)
{
    writer_flush(writer);
    if (writer->fd >= 0)
        close(writer->fd);
    for (size_t type = 0; type < RECORD_TYPE_LIMIT; type++) {
        MAP_EACH (entry, writer->definitions[type])
            free((void *)(uintptr_t)entry->value);
        map_free(&writer->definitions[type]);
    }
    buffer_free(&writer->records);
    buffer_free(&writer->unwritten);
    buffer_free(&writer->scratch);
    chunk_codec_free(&writer->codec);
    free(writer->folder);
    free(writer);
}

size_t writer_segment_size(const struct writer *writer)
{
    return writer->segment_size;
}

int writer_failure(const struct writer *writer)
{
    return writer->failure;
}

const struct buffer *writer_unwritten(const struct writer *writer)
{
    return &writer->unwritten;
}
