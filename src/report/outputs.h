/* Writes every file of a run but the recording. */
#ifndef VIGIL_REPORT_OUTPUTS_H
#define VIGIL_REPORT_OUTPUTS_H

#include "report/text/summary.h"

struct output_options {
    const char *folder;
    /* Told of each step before it is taken; may be NULL. */
    void (*progress)(const char *step);
    bool no_source; /* Leave source text out of the page. */
};

struct outputs {
    struct findings findings;
    file_names files;
    bool failed; /* Some file could not be written, and a warning says why. */
};

/* Adds to the run's warnings. The run must outlive `outputs`. */
void outputs_write(struct run *run, const struct output_options *options, struct outputs *outputs);
/* Only the profiles and their pictures, for a run that is a sum. It makes no findings. */
void outputs_write_profiles(struct run *run, const struct output_options *options,
                            struct outputs *outputs);
void outputs_free(struct outputs *outputs);

/* Whether Vigil could have written a file of this name in a run's folder (`subfolder` is ""), or in
 * its recording or phases. */
bool is_output_name(const char *subfolder, const char *name);

#endif
