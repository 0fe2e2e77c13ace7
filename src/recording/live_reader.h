/* The segments of a recording that is being written, as other threads see them. A thread asks for
 * a mark, up to which the recorder makes the recording whole, and then reads by itself. The one
 * lock is never held over a read, so no reader can hold the recorder up.
 *
 * Times count from the start of the run. The writer owns its tap. */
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

struct tap;

/* For any thread but the recorder's. */

/* Waits for the recorder's next round, and for up to `patience` more while names are missing. */
struct mark tap_mark(struct tap *tap, int64_t patience);
/* Waits for `time` or the recording's end, and returns false if that has come. */
bool tap_wait_until(struct tap *tap, int64_t time);
int64_t tap_now(struct tap *tap);

/* Holds from now on. */
void tap_hold(struct tap *tap, struct hold *hold);
void tap_move_hold(struct tap *tap, struct hold *hold, int64_t time);
void tap_release(struct tap *tap, struct hold *hold);
/* Whether a segment has begun since `time`. */
bool tap_has_moved_on(struct tap *tap, int64_t time);

/* Opens only the segments from the range's start, which must be held, to the next fresh mark. */
struct reader *tap_read(struct tap *tap, const struct range *range, int64_t patience,
                        struct error *error);

/* Makes recorder_run return. */
void tap_request_stop(struct tap *tap);

/* For the recorder's thread. */

/* With no `folder`, the segments are files in memory. */
struct tap *tap_new(const char *folder);
void tap_free(struct tap *tap);
/* `origin` is the monotonic time at which the run started. `wake`, which other threads call, must
 * cut the recorder's sleep short. */
void tap_begin(struct tap *tap, int64_t origin, void (*wake)(void));
/* `previous_size` is that of the segment which has just ended. */
void tap_add_segment(struct tap *tap, uint32_t number, int fd, int64_t start, size_t previous_size);

/* Drops the oldest segments that `keep` and the holds allow, leaving `room` for the open one, but
 * never the last that was closed. Returns the size of the closed ones that are left. */
int64_t tap_drop_segments(struct tap *tap, struct keep keep, int64_t now, int64_t room);

/* Whether anyone has ever held or read. */
bool tap_is_in_use(const struct tap *tap);
bool tap_wants_stop(const struct tap *tap);
/* True if a mark is wanted. Then make one of a later time, and answer. */
bool tap_take_question(struct tap *tap);
void tap_answer(struct tap *tap, const struct mark *mark);

#endif
