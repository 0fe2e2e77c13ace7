/* --push: sends the profiles of each interval to Pyroscope's /ingest. Credentials come from the
 * environment, and go into no message or file. */
#ifndef VIGIL_NET_PUSH_H
#define VIGIL_NET_PUSH_H

#include "recording/live_reader.h"

enum { MOST_PUSH_LABELS = 10 };

struct push_options {
    const char *url; /* NULL for no push */
    const char *name;
    const char *labels[MOST_PUSH_LABELS]; /* KEY=VALUE */
    size_t label_count;
    int64_t interval; /* 0 for the usual */
};

/* Checks everything, so that a mistake shows before the program starts. `run` gives the usual name
 * and labels. `warn` is called from any thread. It starts no thread. */
struct push *push_open(const struct push_options *options, const struct run_record *run,
                       void (*warn)(const char *text), struct error *error);
/* `profiles` has the PROFILE_ bits of what is recorded. */
bool push_start(struct push *push, struct live_reader *live_reader, unsigned profiles,
                struct error *error);

/* If it was started, only after the live reader's last mark: it then sends the last interval.
 * Returns a sentence on what did not arrive, which the caller frees; or NULL. */
char *push_close(struct push *push);

#endif
