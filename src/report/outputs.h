/* Writes every file of a run but the recording. */
#ifndef VIGIL_REPORT_OUTPUTS_H
#define VIGIL_REPORT_OUTPUTS_H

#include "report/text/summary.h"

struct output_options {
    const char *folder;
    /* Told of each step before it is taken; may be NULL. */
    void (*progress)(const char *step);
    bool no_source;             /* Leave source text out of the page. */
    struct call_graphs *graphs; /* an empty batch, to use and free; may be NULL */
};

struct outputs {
    struct findings findings;
    file_names files;
    struct buffer other_names; /* paths that were written because the usual ones were taken */
    bool failed;               /* Some file could not be written, and a warning says why. */
    struct error failure;
};

/* Adds to the run's warnings. The run must outlive `outputs`. */
void outputs_write(struct run *run, const struct output_options *options, struct outputs *outputs);
/* Only the profiles and their pictures, for a run that is a sum. It makes no findings. */
void outputs_write_profiles(struct run *run, const struct output_options *options,
                            struct outputs *outputs);
void outputs_free(struct outputs *outputs);

/* Writes one more file, and empties `content`. The summary names it if `is_listed`. */
void outputs_save(struct outputs *outputs, struct run *run, const char *folder, const char *name,
                  struct buffer *content, bool is_listed);

#endif
