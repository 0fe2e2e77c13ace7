/* Visits each thread's scheduler counters: for wall time, to see it end, and to notice that its
 * engine delivers nothing. It wakes nobody. */
#ifndef VIGIL_CAPTURE_SOURCES_THREAD_POLLER_H
#define VIGIL_CAPTURE_SOURCES_THREAD_POLLER_H

#include "capture/tasks/tree.h"

/* Updates `thread->schedule`. False if the thread is gone. */
bool thread_read_schedule(struct thread *thread);
/* Whether it has not run since its last visit. */
bool thread_is_where_it_was(struct thread *thread);

/* Visits the threads that are due, and returns when to call again. Every event from before `now`
 * must have been handled. */
int64_t poller_visit(struct capture *capture, int64_t now);

/* The next call of poller_visit reads every thread. */
void poller_make_all_due(struct capture *capture);

/* Takes a last reading, and closes its wall time. */
void poller_end_thread(struct capture *capture, struct thread *thread, int64_t time);

/* After the recorder was stopped together with the program, which is running again by now. */
void poller_assume_unchanged(struct capture *capture, int64_t now);

/* Makes the present the starting point of every known task. */
void poller_start_from_now(struct capture *capture);

#endif
