/* Writes a recording. Definitions are held back, and go into each segment just before the first
 * record that needs them, so a segment can be read without the ones before it. */
#ifndef VIGIL_RECORDING_WRITER_H
#define VIGIL_RECORDING_WRITER_H

#include "base/error.h"
#include "recording/record.h"

struct writer;

/* Creates `folder` and its first segment. A full disk is no failure here: see writer_failure. */
struct writer *writer_open(const char *folder, const struct run_record *run, struct error *error);
void writer_close(struct writer *writer);

/* Gives the definition the next id of its type if it has none, and returns the id. */
int64_t writer_define(struct writer *writer, struct record *definition);
/* Reads a definition back. Its texts are valid until it is defined again. */
bool writer_definition(struct writer *writer, enum record_type type, int64_t id,
                       struct record *definition);
/* For a definition that no later record will name. */
void writer_forget(struct writer *writer, enum record_type type, int64_t id);

void writer_add(struct writer *writer, const struct record *record);
void writer_flush(struct writer *writer);

size_t writer_segment_size(const struct writer *writer);
/* The caller then adds the state that outlives a segment: the phase and the live heap. */
void writer_next_segment(struct writer *writer);

/* Chunks that cannot be written wait in memory, up to a limit, and are tried again at each flush.
 * These give the errno that holds them up (or 0) and the chunks themselves. */
int writer_failure(const struct writer *writer);
const struct buffer *writer_unwritten(const struct writer *writer);

#endif
