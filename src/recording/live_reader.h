/* The segments of a recording that is being written, as other threads see them. A thread asks for
 * a mark, up to which the recorder makes the recording whole, and then reads by itself. The one
 * lock is never held over a read, so no reader can hold the recorder up.
 *
 * Times count from the start of the run. The writer owns it. */
#ifndef VIGIL_RECORDING_LIVE_READER_H
#define VIGIL_RECORDING_LIVE_READER_H

#include "recording/reader.h"

struct mark {
    int64_t time;
    uint32_t segment;
    size_t size;    /* of that segment */
    size_t unnamed; /* addresses whose names are still being found */
    int failure;    /* as writer_failure gives it */
    bool is_last;   /* The recording has ended. */
};

/* Keeps all that came after `time` from being dropped. It must stay in place until released. */
struct hold {
    int64_t time;
    struct hold *next;
};

/* How much of the past to keep; 0 is no bound. */
struct keep {
    int64_t duration, size;
};

struct live_reader;

/* For any thread but the recorder's. */

/* Waits for the recorder's next round, and for up to `patience` more while names are missing. */
struct mark live_reader_mark(struct live_reader *live_reader, int64_t patience);
/* Waits for `time` or the recording's end, and returns false if that has come. */
bool live_reader_wait_until(struct live_reader *live_reader, int64_t time);
int64_t live_reader_now(struct live_reader *live_reader);

/* Holds from now on. */
void live_reader_hold(struct live_reader *live_reader, struct hold *hold);
void live_reader_move_hold(struct live_reader *live_reader, struct hold *hold, int64_t time);
void live_reader_release(struct live_reader *live_reader, struct hold *hold);
/* Whether a segment has begun since `time`. */
bool live_reader_has_moved_on(struct live_reader *live_reader, int64_t time);

/* Opens only the segments from the range's start, which must be held, to the next fresh mark. */
struct reader *live_reader_read(struct live_reader *live_reader, const struct range *range,
                                int64_t patience, struct error *error);

/* Has the processes scanned for lost memory, and waits for that or for the recording's end. */
void live_reader_ask_for_scan(struct live_reader *live_reader);
/* Makes recorder_run return. */
void live_reader_request_stop(struct live_reader *live_reader);

/* For the recorder's thread. */

/* `folder` is the writer's descriptor. With -1, the segments are files in memory. */
struct live_reader *live_reader_new(int folder);
int live_reader_folder(const struct live_reader *live_reader);
void live_reader_free(struct live_reader *live_reader);
/* `origin` is the monotonic time at which the run started. `wake`, which other threads call, must
 * cut the recorder's sleep short. */
void live_reader_begin(struct live_reader *live_reader, int64_t origin, void (*wake)(void));
/* `previous_size` is that of the segment which has just ended. */
void live_reader_add_segment(struct live_reader *live_reader, uint32_t number, int fd,
                             int64_t start, size_t previous_size);

/* Drops the oldest segments that `keep` and the holds allow, leaving `room` for the open one, but
 * never the last that was closed. Returns the size of the closed ones that are left. */
int64_t live_reader_drop_segments(struct live_reader *live_reader, struct keep keep, int64_t now,
                                  int64_t room);

/* Whether anyone has ever held or read. */
bool live_reader_is_in_use(const struct live_reader *live_reader);
bool live_reader_wants_stop(const struct live_reader *live_reader);
/* True if a mark is wanted. Then make one of a later time, and answer. */
bool live_reader_take_question(struct live_reader *live_reader);
void live_reader_answer(struct live_reader *live_reader, const struct mark *mark);
/* Not 0 if a scan is wanted. Then answer with the same number. */
uint64_t live_reader_scan_question(const struct live_reader *live_reader);
void live_reader_answer_scan(struct live_reader *live_reader, uint64_t question);

#endif
