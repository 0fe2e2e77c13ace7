/* vigil doctor: profiles a small patient, which is this program again, in each way that Vigil has.
 */
#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "capture/tasks/proc.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/run_folder.h"
#include "profile/load/run.h"
#include "report/svg/tool.h"
#include "report/text/terminal.h"
#include "wire/preload.h"

#include <stdio.h>
#include <unistd.h>

#define PATIENT_FLAG "--patient"
#define PATIENT_TIME (80 * MILLISECOND)

enum { PATIENT_BLOCK = 1 << 20, FEWEST_SAMPLES = 5 };

struct doctor {
    char *self, *folder;
    struct terminal terminal;
};

static int be_patient(void)
{
    static void *volatile block;
    const int64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + PATIENT_TIME;

    block = malloc(PATIENT_BLOCK);
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    usleep(PATIENT_TIME / MICROSECOND);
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

static struct run *examine(const struct doctor *doctor, char *profile, char *engine,
                           struct error *error)
{
    char *arguments[] = {doctor->self, "run",        "-q",   "-o", doctor->folder,
                         profile,      "--engine",   engine, "--", doctor->self,
                         "doctor",     PATIENT_FLAG, NULL};
    char *recording = xasprintf("%s/recording", doctor->folder);
    struct buffer nothing = {0};
    struct run *run = NULL;
    struct tool tool;

    if (!tool_start(&tool, arguments, &nothing, 30 * SECOND))
        error_set(error, "cannot start %s", doctor->self);
    else if (tool_finish(&tool, &nothing, error))
        run = run_load(recording, NULL, error);
    else if (strstr(error->text, "vigil: "))
        error_set(error, "%.*s", (int)strcspn(strstr(error->text, "vigil: ") + 7, ";"),
                  strstr(error->text, "vigil: ") + 7);
    run_folder_clear(doctor->folder);
    buffer_free(&nothing);
    free(recording);
    return run;
}

static const char *engine_limits(const struct run *run, enum engine_kind engine)
{
    if (engine == ENGINE_PERF)
        return run->engine.sees_kernel ? "with stacks for kernel time"
                                       : "but kernel time has no stacks (root, or sysctl "
                                         "kernel.perf_event_paranoid=1, gives them)";
    return engine == ENGINE_TIMER ? "for programs that are linked dynamically with glibc"
                                  : "as the last resort; it can shorten reads and writes";
}

static bool check_engine(const struct doctor *doctor, enum engine_kind engine)
{
    char *subject = xasprintf("%s engine", engine_name(engine));
    struct error detail;
    struct run *run = examine(doctor, "--cpu", (char *)engine_name(engine), &detail);
    const bool works =
        run && profile_total(run->profiles[RUN_CPU], SAMPLES_COLUMN) >= FEWEST_SAMPLES;

    if (works)
        error_set(&detail, "%s", engine_limits(run, engine));
    else if (run && engine == ENGINE_PTRACE)
        error_set(&detail, "tracing is refused (in a container, add --cap-add SYS_PTRACE; with "
                           "Yama, set kernel.yama.ptrace_scope to 1 or less)");
    else if (run)
        error_set(&detail, "it starts but delivers no samples, as in some sandboxes");
    say(doctor, subject, works, detail.text);
    if (run)
        run_free(run);
    free(subject);
    return works;
}

static bool has_stack_of_wait(const struct profile *wall)
{
    ARRAY_EACH (sample, wall->samples) {
        const struct label *state = sample_label(wall, sample, "state");

        if (state && strcmp(profile_text(wall, state->text), "sleep") == 0 && sample->depth > 3)
            return true;
    }
    return false;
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

static void check_wall(const struct doctor *doctor)
{
    struct error detail;
    struct run *run = examine(doctor, "--wall", "auto", &detail);
    const bool works = run && has_stack_of_wait(run->profiles[RUN_WALL]);

    if (run)
        error_set(&detail, "%s",
                  works                 ? "with stacks for blocked threads"
                  : run->warnings.count ? run->warnings.items[0]
                                        : "blocked threads cannot be read");
    say(doctor, "wall time", works, detail.text);
    if (run) {
        check_libc(doctor, run);
        run_free(run);
    }
}

static void check_heap(const struct doctor *doctor)
{
    struct error detail;
    struct run *run = examine(doctor, "--heap", "auto", &detail);
    const bool works = run && run->heap.peak.bytes >= PATIENT_BLOCK;

    if (run)
        error_set(&detail, "%s",
                  works                 ? "through the agent"
                  : run->warnings.count ? run->warnings.items[0]
                                        : "the agent saw no allocation");
    say(doctor, "heap", works, detail.text);
    if (run)
        run_free(run);
}

static void check_surroundings(const struct doctor *doctor)
{
    char text[PATH_MAX];
    const bool has_dot = program_in_path("dot", text);

    say(doctor, "call graphs", has_dot,
        has_dot ? "by Graphviz" : "Graphviz's dot is not on the PATH (install graphviz)");
    if (geteuid() != 0 && proc_read(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope") &&
        *text != '0')
        say(doctor, "attach", false,
            "Yama hides the waits of processes that Vigil did not start (use root, or sysctl "
            "kernel.yama.ptrace_scope=0)");
}

static int doctor_main(int argc, char **argv)
{
    const char *temporary = getenv("TMPDIR");
    enum engine_kind best = ENGINE_NONE;

    if (argc == 2 && strcmp(argv[1], PATIENT_FLAG) == 0)
        return be_patient();
    if (argc > 1)
        quit("doctor takes no arguments");

    struct doctor doctor = {
        realpath("/proc/self/exe", NULL),
        xasprintf("%s/vigil-doctor-XXXXXX", temporary && *temporary ? temporary : "/tmp"),
        terminal_of(STDOUT_FILENO)};

    if (!doctor.self)
        quit("/proc is not mounted, and Vigil needs it");
    if (!mkdtemp(doctor.folder))
        quit("cannot create %s; set TMPDIR to a writable folder", doctor.folder);
    for (enum engine_kind engine = ENGINE_PERF; engine < ENGINE_LIMIT; engine++)
        if (check_engine(&doctor, engine) && !best)
            best = engine;
    check_wall(&doctor);
    check_heap(&doctor);
    check_surroundings(&doctor);
    if (best)
        printf("\n`vigil run` will use the %s engine here.\n", engine_name(best));
    else
        printf("\nNo engine works here, so CPU time will have totals but no stacks.\n");
    rmdir(doctor.folder);
    free(doctor.folder);
    free(doctor.self);
    return best ? 0 : 1;
}

const struct command doctor_command = {
    "doctor",
    doctor_main,
    .summary = "try each engine, and say what works on this machine",
    .usage = {""},
    .about = "Profiles a small program with each engine, and reports what works for this user, "
             "what does not, and the fix. The status is 1 if no engine works.",
    .examples = {"vigil doctor", "sudo -u www-data vigil doctor"},
};
