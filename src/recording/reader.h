/* Reads a recording as it stood when it was opened, as often as wanted. The recorder may still be
 * writing it. Damage costs only the chunks that it touches. */
#ifndef VIGIL_RECORDING_READER_H
#define VIGIL_RECORDING_READER_H

#include "base/error.h"
#include "recording/range.h"
#include "recording/record.h"

struct reader;

struct reader *reader_open(const char *folder, struct error *error);
/* Opens only the segments that the range needs, and gives records as if the recording held nothing
 * else: it opens with the state at the range's start, and no time lies outside. `unwritten`, if not
 * NULL, holds chunks that follow those on disk; it must outlive the reader. */
struct reader *reader_open_range(const char *folder, const struct buffer *unwritten,
                                 const struct range *range, struct error *error);
/* The same in steps, from the first `size` bytes of each segment. An `fd` of -1 fails by errno. */
struct reader *reader_new(const struct range *range);
bool reader_add_descriptor(struct reader *reader, int fd, size_t size, const char *name,
                           struct error *error);
void reader_close(struct reader *reader);

/* False at the end. The record's texts are valid until the next call. Its numbers are unchecked. */
bool reader_next(struct reader *reader, struct record *record);
void reader_rewind(struct reader *reader);

/* After the first record, its start is no earlier than that of the first segment. */
const struct range *reader_range(const struct reader *reader);

/* `started` is Unix time, and the others count from it. */
struct extent {
    int64_t started, first, last;
};

/* Reads only the recording's first chunk and its last segment. */
bool reader_extent(const char *folder, struct extent *extent, struct error *error);

/* The bytes passed over since the last rewind, because they were cut short or damaged. */
size_t reader_damage(const struct reader *reader);

#endif
