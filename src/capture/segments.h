/* When a segment ends, what the next one opens with, and which old ones go; and the marks by which
 * other threads read the recording while it grows. */
#ifndef VIGIL_CAPTURE_SEGMENTS_H
#define VIGIL_CAPTURE_SEGMENTS_H

#include "capture/capture.h"

struct recorder_access segments_share(struct capture *capture);

/* After each flush. */
void segments_tend(struct capture *capture);

/* Writes out all that is known up to `now`, and answers the threads that wait for a mark. */
void segments_mark(struct capture *capture, int64_t now, bool is_last);

#endif
