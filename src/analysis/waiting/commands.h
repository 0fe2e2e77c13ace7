/* What each command of a run cost, and a short text that tells it from the others. */
#ifndef VIGIL_ANALYSIS_WAITING_COMMANDS_H
#define VIGIL_ANALYSIS_WAITING_COMMANDS_H

#include "base/intern.h"
#include "profile/load/run.h"

/* The processes with one command line, or with one title. */
struct command_cost {
    const char *text, *brief; /* such as "cc1 … lvm.c" */
    int64_t count, cpu, elapsed;
};

struct commands {
    struct intern_table texts;
    ARRAY(struct command_cost) all;               /* by the index of the text */
    ARRAY(const struct command_cost *) costliest; /* by CPU time */
    int64_t process_count;                        /* An exec makes no new one. */
    struct arena arena;
};

void commands_find(const struct run *run, struct commands *commands);
void commands_free(struct commands *commands);

/* Its title, or else its command line, or else its name. */
const char *process_text(const struct run_process *process);
/* For a text from process_text. */
const char *command_brief(const struct commands *commands, const char *text);

#endif
