/* Writes a recording. Definitions are held back, and go into each segment just before the first
 * record that needs them, so a segment can be read without the ones before it. */
#ifndef VIGIL_RECORDING_WRITER_H
#define VIGIL_RECORDING_WRITER_H

#include "base/error.h"
#include "recording/live_reader.h"

struct writer;

/* Creates `folder` and its first segment. A full disk is no failure here: see writer_failure.
 * With no folder, the recording stays in memory and can be read only through its live reader. */
struct writer *writer_open(const char *folder, const struct run_record *run, struct error *error);
void writer_close(struct writer *writer);

/* Gives the definition the next id of its type if it has none, and returns the id. */
int64_t writer_define(struct writer *writer, struct record *definition);
/* Reads a definition back. Its texts are valid until it is defined again. */
bool writer_definition(struct writer *writer, enum record_type type, int64_t id,
                       struct record *definition);
/* Puts a definition in this segment though no record names it. */
void writer_mention(struct writer *writer, enum record_type type, int64_t id);
/* For a definition that no later record will name. */
void writer_forget(struct writer *writer, enum record_type type, int64_t id);

void writer_add(struct writer *writer, const struct record *record);
void writer_flush(struct writer *writer);
/* If the current segment was deleted, as by `make clean`, writes it out again. Returns whether that
 * has ever been needed. Segments that were closed before then are gone. */
bool writer_restore(struct writer *writer);

struct segment_state {
    uint32_t number;
    int64_t start;
    size_t size; /* on disk */
    /* The size of its records, and of those that only repeat what earlier segments said. */
    size_t unpacked, repeated;
};

struct segment_state writer_segment(const struct writer *writer);
/* Repeats the run's facts, engine and warnings. Unless it fails, the caller adds the other state
 * that outlives a segment, such as the phase and the live heap, and then ends the opening. */
bool writer_next_segment(struct writer *writer, int64_t time);
void writer_end_opening(struct writer *writer);

struct live_reader *writer_live_reader(const struct writer *writer);

/* Chunks that cannot be written wait in memory, up to a limit, and are tried again at each flush.
 * These give the errno that holds them up (or 0) and the chunks themselves. */
int writer_failure(const struct writer *writer);
const struct buffer *writer_unwritten(const struct writer *writer);

#endif
