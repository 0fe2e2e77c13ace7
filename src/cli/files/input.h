/* What the file commands share: their common options, and the way from an argument to a profile.
 * On any trouble these functions print one line and exit with EXIT_TROUBLE. */
#ifndef VIGIL_CLI_FILES_INPUT_H
#define VIGIL_CLI_FILES_INPUT_H

#include "base/buffer.h"
#include "cli/commands.h"
#include "profile/selection.h"

/* A zeroed one has the defaults. */
struct input_options {
    const char *kind; /* its name, or "event NAME" */
    const char *type;
    const char *binary;
    bool with_idle;
    struct selection selection;
};

extern const struct option_row input_option_rows[];
extern const char input_options_intro[];

#define INPUT_OPTIONS                          \
    {                                          \
        input_option_rows, input_options_intro \
    }

/* As option_next(), but takes the INPUT_OPTIONS itself. The command's own use codes below 128, and
 * not 't'. */
int input_next_option(const struct command *command, int argc, char **argv,
                      struct input_options *options);
/* The value of the -n just read, with 0 as SIZE_MAX. */
size_t rows_argument(void);
/* The value of the --sort just read: own, self or total. */
const char *sort_argument(void);
/* The last argument, or the latest run if there is none. */
const char *profile_argument(int argc, char **argv);

struct input {
    struct profile *profile; /* the selected samples */
    size_t column;
    const char *type, *unit;
    int64_t whole;      /* the column's total before selecting */
    int64_t idle;       /* what was put aside before that, of threads that idled */
    bool had_samples;   /* likewise, in any column */
    int64_t written_at; /* in nanoseconds since 1970 */
    char *path;
};

/* Reads, names what the binaries at hand can name, and selects. Other addresses stay as they are.
 */
void input_read(const char *argument, const struct input_options *options, struct input *input);
/* Likewise, and gives every address some name, for showing. */
void input_open(const char *argument, const struct input_options *options, struct input *input);
void input_close(struct input *input);

/* The program's name, or else the file's. */
const char *input_title(const struct input *input);
/* Why there is nothing to show. */
const char *input_empty_reason(const struct input *input);
/* Adds "PATH: 1.20 s of CPU time ...", a line. */
void input_describe(const struct input *input, struct buffer *out);
/* Exits unless a sample has the label, naming those that there are. */
void require_label(const struct input *input, const char *key, const char *other_choices);

#endif
