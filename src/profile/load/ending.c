/* How a run ended, and whether its profiles can stand for the program's whole work. */
#include "profile/load/loader.h"

#include "base/text/units.h"
#include "profile/origin.h"

#include <stdio.h>

/* A shell exits with this plus the number of the signal that killed its command. */
enum { SHELL_SIGNAL_BASE = 128 };

const char *describe_ending(const struct run *run)
{
    static _Thread_local char text[128];
    const int status = (int)run->end.status;
    const char *signal = sigabbrev_np(status);

    if (!run->is_finished)
        return "had not ended";
    if (run->end.ending == ENDING_EXIT)
        snprintf(text, sizeof text, "exited with status %d", status);
    else if (run->end.ending == ENDING_SIGNAL && signal)
        snprintf(text, sizeof text, "was killed by SIG%s (%s)", signal, sigdescr_np(status));
    else if (run->end.ending == ENDING_SIGNAL)
        snprintf(text, sizeof text, "was killed by signal %d", status);
    else if (run->end.ending == ENDING_OUT_OF_MEMORY)
        return "was killed by SIGKILL while the OOM killer was at work";
    else
        return run->end.ending == ENDING_LEFT_RUNNING ? "was still running" : "ended";
    return text;
}

static void note_exit(const struct run *run, struct profile *profile)
{
    const int status = (int)run->end.status;
    const char *signal =
        status > SHELL_SIGNAL_BASE ? sigabbrev_np(status - SHELL_SIGNAL_BASE) : NULL;

    if (signal)
        origin_add_note(profile, ORIGIN_FAULT, "%s, as a shell does when SIG%s kills its command",
                        describe_ending(run), signal);
    else if (status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND)
        origin_add_note(profile, ORIGIN_FAULT, "%s, as a shell does when it cannot run its command",
                        describe_ending(run));
    else
        origin_add_note(profile, ORIGIN_ENDING, "%s", describe_ending(run));
}

static void note_ending(const struct run *run, struct profile *profile)
{
    const bool is_open = run->range.to == RANGE_OPEN_END;
    const int64_t ending = run->end.ending;

    if (run->damaged_bytes)
        origin_add_note(profile, ORIGIN_FAULT, "has a damaged recording");
    else if (is_open && !run->is_finished)
        origin_add_note(profile, ORIGIN_FAULT,
                        "has no end, because its recorder was killed or was still at work");
    else if (is_open && (ending == ENDING_SIGNAL || ending == ENDING_OUT_OF_MEMORY))
        origin_add_note(profile, ORIGIN_FAULT, "%s", describe_ending(run));
    else if (is_open && run->start && run->range.is_cumulative)
        origin_add_note(profile, ORIGIN_FAULT, "lost its first %s to %s",
                        format_duration(run->start).text,
                        run->warning_of[WARNING_DELETED] ? "the deletion of its folder" : "--keep");
    else if (run_is_partial(run))
        origin_add_note(profile, ORIGIN_WINDOW, "is only a range of a recording");
    else if (run->facts.mode == STARTED_BY_ATTACH)
        origin_add_note(profile, ORIGIN_WINDOW, "was recorded by attaching");
    else if (ending == ENDING_EXIT)
        note_exit(run, profile);
    else if (ending == ENDING_LEFT_RUNNING && run->facts.mode == STARTED_BY_RUN)
        origin_add_note(profile, ORIGIN_FAULT,
                        "was cut short: the program was still running when recording stopped");
    else
        origin_add_note(profile, ORIGIN_ENDING, "%s",
                        ending == ENDING_LEFT_RUNNING ? "was stopped by the program" : "ended");
}

void note_origins(struct run *run)
{
    for (enum run_profile kind = 0; kind < RUN_PROFILE_LIMIT; kind++) {
        if (run->profiles[kind])
            note_ending(run, run->profiles[kind]);
        if (run->profiles[kind] && run->facts.no_source)
            origin_add_note(run->profiles[kind], ORIGIN_NO_SOURCE, "was made with --no-source");
        if (kind == RUN_LOST && run->lost.unscanned.count &&
            (run->lost.has_failed || !run->lost.scanned))
            origin_add_note(run->profiles[kind], ORIGIN_UNMEASURED, "did not scan %s, because %s",
                            run->lost.unscanned.items->process, run->lost.unscanned.items->reason);
    }
    note_heap_origins(run);
}
