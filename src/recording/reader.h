/* Reads a recording as it stood when it was opened, as often as wanted. The recorder may still be
 * writing it. Damage costs only the chunks that it touches. */
#ifndef VIGIL_RECORDING_READER_H
#define VIGIL_RECORDING_READER_H

#include "base/error.h"
#include "recording/record.h"

struct reader;

/* `unwritten`, if not NULL, holds chunks that follow those on disk; it must outlive the reader. */
struct reader *reader_open(const char *folder, const struct buffer *unwritten, struct error *error);
void reader_close(struct reader *reader);

/* False at the end. The record's texts are valid until the next call. Its numbers are unchecked. */
bool reader_next(struct reader *reader, struct record *record);
void reader_rewind(struct reader *reader);

/* The bytes passed over since the last rewind, because they were cut short or damaged. */
size_t reader_damage(const struct reader *reader);

#endif
