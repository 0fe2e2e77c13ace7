/* The options that `vigil run`, `vigil attach` and vigil_start share. */
#ifndef VIGIL_CLI_SESSION_RUN_OPTIONS_H
#define VIGIL_CLI_SESSION_RUN_OPTIONS_H

#include "capture/recorder.h"
#include "cli/options.h"
#include "net/push.h"

struct run_options {
    struct capture_options capture;
    const char *folder; /* NULL for the default */
    const char *ranks;  /* NULL for all */
    const char *listen; /* NULL for no endpoint */
    struct push_options push;
    bool is_quiet, wants_help, no_source;
    bool has_chosen_profiles, fails_on_leaks;
    char known_leaks[16384]; /* as in a run_record */
};

/* Those with no letter have codes from here on. */
enum { FIRST_RUN_OPTION = 256 };

extern const struct option_row run_option_rows[];

/* Returns the index of the first operand, or -1 after printing one line. */
int run_options_parse(const struct command *command, int argc, char **argv,
                      struct run_options *options);

/* The same in steps, for a command with other options too. False after printing one line. */
void run_options_begin(struct run_options *options);
bool run_options_take(struct run_options *options, int code);
bool run_options_end(struct run_options *options);

#endif
