/* vigil doctor: profiles a small patient, which is this program again, in each way that Vigil has.
 */
#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "capture/launch.h"
#include "capture/tasks/proc.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/run_folder.h"
#include "profile/load/run.h"
#include "report/text/terminal.h"
#include "report/tool.h"
#include "wire/preload.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define PATIENT_FLAG "--patient"

enum { PATIENT_BLOCK = 1 << 20, FEWEST_SAMPLES = 5 };

/* Milliseconds of work, and then of sleep. A slow or busy machine needs the second. */
static char *const patient_times[] = {"80", "800"};

struct doctor {
    char *self, *folder;
    struct terminal terminal;
};

struct trial {
    char *profile, *engine;
    bool (*holds)(const struct run *run);
    bool is_attached;
};

static int be_patient(int64_t time)
{
    static void *volatile block;
    const int64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + time;

    block = malloc(PATIENT_BLOCK);
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    usleep((useconds_t)(time / MICROSECOND));
    return !block;
}

static void say(const struct doctor *doctor, const char *subject, bool works, const char *detail)
{
    const struct terminal *terminal = &doctor->terminal;
    struct buffer safe = {0};

    text_add_terminal(&safe, detail);
    printf("%-15s%s%-6s%s %s\n", subject, works ? terminal->green : terminal->red,
           works ? "works" : "no", terminal->reset, buffer_text(&safe));
    buffer_free(&safe);
}

static struct run *record_by(const struct doctor *doctor, char *const *arguments,
                             struct error *error)
{
    static const char prefix[] = "vigil: ";
    char *recording = xasprintf("%s/recording", doctor->folder);
    struct buffer nothing = {0};
    struct run *run = NULL;
    const char *complaint;
    struct tool tool;

    if (!tool_start(&tool, arguments, &nothing, 60 * SECOND))
        error_set(error, "cannot start %s", doctor->self);
    else if (tool_finish(&tool, &nothing, error))
        run = run_load(recording, error);
    else if ((complaint = strstr(error->text, prefix)))
        error_set(error, "%.*s", (int)strcspn(complaint + strlen(prefix), ";"),
                  complaint + strlen(prefix));
    run_folder_clear(doctor->folder);
    buffer_free(&nothing);
    free(recording);
    return run;
}

/* The patient is the doctor's child, and so no descendant of the Vigil that attaches. */
static struct run *attach_to_patient(const struct doctor *doctor, const char *time,
                                     struct error *error)
{
    char pid[16], *duration = xasprintf("%sms", time);
    char *const arguments[] = {doctor->self,   "attach", pid,  "-q",     "-o",
                               doctor->folder, "--wall", "-d", duration, NULL};
    struct buffer nothing = {0};
    struct tool patient;
    struct run *run = NULL;

    if (tool_start(&patient, (char *[]){"sleep", "60", NULL}, &nothing, 60 * SECOND)) {
        snprintf(pid, sizeof pid, "%d", patient.pid);
        run = record_by(doctor, arguments, error);
        kill(patient.pid, SIGKILL);
        tool_finish(&patient, &nothing, NULL);
    } else {
        error_set(error, "not tried, because there is no `sleep` to attach to");
    }
    buffer_free(&nothing);
    free(duration);
    return run;
}

/* NULL, with the reason, if there was no recording. */
static struct run *examine(const struct doctor *doctor, struct trial trial, bool *works,
                           struct error *error)
{
    struct run *run = NULL;

    *works = false;
    for (size_t i = 0; i < COUNT(patient_times) && (!i || (run && !*works)); i++) {
        char *const arguments[] = {
            doctor->self,     "run",        "-q", "-o",         doctor->folder, trial.profile,
            "--engine",       trial.engine, "--", doctor->self, "doctor",       PATIENT_FLAG,
            patient_times[i], NULL};

        run_free(run);
        run = trial.is_attached ? attach_to_patient(doctor, patient_times[i], error)
                                : record_by(doctor, arguments, error);
        *works = run && trial.holds(run);
    }
    return run;
}

static bool has_samples(const struct run *run)
{
    return profile_total(run->profiles[RUN_CPU], SAMPLES_COLUMN) >= FEWEST_SAMPLES;
}

static bool has_block(const struct run *run)
{
    return run->heap.peak.bytes >= PATIENT_BLOCK;
}

static bool has_stack_of_wait(const struct run *run)
{
    const struct profile *wall = run->profiles[RUN_WALL];

    ARRAY_EACH (sample, wall->samples) {
        const struct label *state = sample_label(wall, sample, "state");

        if (state && strcmp(profile_text(wall, state->text), "sleep") == 0 && sample->depth > 3)
            return true;
    }
    return false;
}

static const char *engine_limits(const struct run *run, enum engine_kind engine)
{
    if (engine == ENGINE_PERF)
        return run->engine.sees_kernel ? "with stacks for kernel time"
                                       : "but kernel time has no stacks (root, or sysctl "
                                         "kernel.perf_event_paranoid=1, gives them)";
    return engine == ENGINE_TIMER ? "for programs that are linked dynamically"
                                  : "as the last resort";
}

static void check_engine(const struct doctor *doctor, enum engine_kind engine)
{
    char *subject = xasprintf("%s engine", engine_name(engine));
    struct error detail;
    bool works;
    struct run *run = examine(
        doctor, (struct trial){"--cpu", (char *)engine_name(engine), has_samples}, &works, &detail);

    if (run) {
        error_set(&detail, "%s",
                  works ? engine_limits(run, engine)
                  : engine == ENGINE_PTRACE
                      ? proc_tracing_refusal(true)
                      : "it starts but delivers no samples, as in some sandboxes");
        run_free(run);
    }
    say(doctor, subject, works, detail.text);
    free(subject);
}

static void check_libc(const struct doctor *doctor, const struct run *run)
{
    ARRAY_EACH (module, run->modules)
        if (text_starts_with(path_last_part(module->path), "libc.so"))
            say(doctor, "libc's names", module->quality == MODULE_HAS_DEBUG_DATA,
                module->quality == MODULE_HAS_DEBUG_DATA
                    ? "with lines and inlined frames"
                    : "only exported functions are named (install libc6-dbg, or set "
                      "DEBUGINFOD_URLS)");
}

static void check_waits(const struct doctor *doctor, bool is_attached)
{
    struct error detail;
    bool works;
    struct run *run = examine(
        doctor, (struct trial){"--wall", "auto", has_stack_of_wait, is_attached}, &works, &detail);

    if (works)
        error_set(&detail, "with stacks for blocked threads");
    else if (run)
        error_set(&detail, "waits have no stacks: %s", proc_tracing_refusal(!is_attached));
    say(doctor, is_attached ? "attach" : "wall time", works, detail.text);
    if (run && !is_attached)
        check_libc(doctor, run);
    run_free(run);
}

static void check_heap(const struct doctor *doctor)
{
    struct error detail;
    bool works;
    struct run *run = examine(doctor, (struct trial){"--heap", "auto", has_block}, &works, &detail);

    if (run)
        error_set(&detail, "%s",
                  works                 ? "through the agent"
                  : run->warnings.count ? run->warnings.items[0]
                                        : "the agent saw no allocation");
    say(doctor, "heap", works, detail.text);
    run_free(run);
}

static void check_graphs(const struct doctor *doctor)
{
    char text[PATH_MAX];
    const bool has_dot = program_in_path("dot", text);

    say(doctor, "call graphs", has_dot,
        has_dot ? "by Graphviz" : "Graphviz's dot is not on the PATH (install graphviz)");
}

/* Returns whether a run with no options gets stacks. */
static bool check_default(const struct doctor *doctor)
{
    struct error detail;
    bool works;
    struct run *run =
        examine(doctor, (struct trial){"--cpu", "auto", has_samples}, &works, &detail);

    if (works)
        printf("\n`vigil run` will use the %s engine here.\n", engine_name(run->engine.engine));
    else
        puts("\n`vigil run` will give CPU time totals but no stacks here, unless --engine names "
             "one that works.");
    run_free(run);
    return works;
}

static int doctor_main(int argc, char **argv)
{
    const char *temporary = getenv("TMPDIR");
    int64_t milliseconds;

    if (argc == 3 && strcmp(argv[1], PATIENT_FLAG) == 0 && parse_count(argv[2], &milliseconds))
        return be_patient(MIN(milliseconds, 1000) * MILLISECOND);
    if (argc > 1)
        quit("doctor takes no arguments");

    struct doctor doctor = {
        realpath(own_command(), NULL),
        xasprintf("%s/vigil-doctor-XXXXXX", temporary && *temporary ? temporary : "/tmp"),
        terminal_of(STDOUT_FILENO)};

    if (!doctor.self)
        quit("/proc is not mounted, and Vigil needs it");
    if (!mkdtemp(doctor.folder))
        quit("cannot create %s; set TMPDIR to a writable folder", doctor.folder);
    for (enum engine_kind engine = ENGINE_PERF; engine < ENGINE_LIMIT; engine++)
        check_engine(&doctor, engine);
    check_waits(&doctor, false);
    check_waits(&doctor, true);
    check_heap(&doctor);
    check_graphs(&doctor);

    const bool works = check_default(&doctor);

    rmdir(doctor.folder);
    free(doctor.folder);
    free(doctor.self);
    return works ? 0 : 1;
}

const struct command doctor_command = {
    "doctor",
    doctor_main,
    .summary = "try each engine, and say what works on this machine",
    .usage = {""},
    .about = "Profiles a small program with each engine, and reports what works for this user, "
             "what does not, and the fix. The status is 1 if `vigil run` would get no stacks.",
    .examples = {"vigil doctor", "sudo -u www-data vigil doctor"},
};
