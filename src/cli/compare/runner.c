/* A recorder takes over its process's signals and children, so each run gets a process of its own.
 * It makes no pictures and no page, which would take longer than most benchmarks. */
#include "cli/compare/runner.h"

#include "base/file.h"
#include "base/text/secrets.h"
#include "cli/messages.h"
#include "cli/session/user_preload.h"
#include "profile/formats/pprof.h"
#include "report/own_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL "/bin/sh"

enum { TAIL_BYTES = 2048, TAIL_LINES = 10 };

static const int caught_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t interruption, running;
static FILE *complaints;

/* A recorder passes it on to its command. The terminal has signalled the whole group itself. */
static void pass_on(int signal, siginfo_t *info, void *context)
{
    const int cause = errno;

    (void)context;
    interruption = signal;
    if (running && info->si_code != SI_KERNEL)
        kill(running, signal);
    errno = cause;
}

static void handle_signals(struct sigaction action)
{
    struct sigaction old;

    for (size_t i = 0; i < COUNT(caught_signals); i++)
        if (sigaction(caught_signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(caught_signals[i], &action, NULL);
}

void runner_catch_signals(void)
{
    signal(SIGCHLD, SIG_DFL);
    handle_signals(
        (struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART});
}

int runner_interruption(void)
{
    return interruption;
}

char *masked_command(const char *command)
{
    struct buffer text = {0};

    text_add_masked_command(&text, (const char *[]){"sh", "-c", command, NULL}, ' ');

    char *masked = xstrdup(buffer_text(&text) + strlen("sh -c "));

    buffer_free(&text);
    return masked;
}

/* Returns 0 in the child, as fork() does. */
static pid_t start_child(void)
{
    if (complaints)
        fclose(complaints);
    complaints = tmpfile();

    const pid_t child = complaints ? fork() : -1;

    if (child < 0)
        quit("cannot start a run: %s", strerror(errno));
    if ((running = child))
        return child;

    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    handle_signals((struct sigaction){.sa_handler = SIG_DFL});
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(fileno(complaints), STDERR_FILENO);
    fclose(complaints);
    return 0;
}

static bool wait_for(pid_t child, struct error *error)
{
    int status = 0;

    waitpid(child, &status, 0);
    running = 0;
    if (WIFSIGNALED(status))
        return FAIL(error, "was killed by signal %d (%s)", WTERMSIG(status),
                    strsignal(WTERMSIG(status)));
    return !status || FAIL(error, "exited with status %d", WEXITSTATUS(status));
}

bool runner_run(const char *command, struct error *error)
{
    const pid_t child = start_child();

    if (child)
        return wait_for(child, error);
    execle(SHELL, "sh", "-c", command, NULL, original_environment());
    print_error("cannot run " SHELL ": %s", strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

/* The first word that is no assignment, to name the run by. */
static char *program_of(const char *command)
{
    for (const char *at = command; *(at += strspn(at, " \t\n'\"("));) {
        char *word = xasprintf("%.*s", (int)strcspn(at, " \t\n'\";|&<>)"), at);
        char *name = *word && !strchr(word, '=') ? xstrdup(path_last_part(word)) : NULL;

        at += strcspn(at, " \t\n");
        free(word);
        if (name)
            return name;
    }
    return xstrdup("sh");
}

static void show_nothing(size_t addresses_left)
{
    (void)addresses_left;
}

static int record(const char *command, const struct run_options *options, const char *recording)
{
    char host[HOST_NAME_MAX + 1] = "", *masked = masked_command(command);
    char *program = program_of(masked), *words[] = {"sh", "-c", (char *)command, NULL};
    struct error error;

    gethostname(host, sizeof host - 1);

    const struct run_record facts = {.mode = STARTED_BY_RUN,
                                     .no_source = options->no_source,
                                     .command = masked,
                                     .program = program,
                                     .host = host,
                                     .version = VIGIL_VERSION};
    struct recorder *recorder = recorder_new(&options->capture, &facts, recording, &error);

    free(program);
    free(masked);
    if (!recorder || recorder_launch(recorder, SHELL, words, original_environment(), &error)) {
        print_error("%s", error.text);
        return EXIT_VIGIL_FAILED;
    }
    recorder_run(recorder);
    recorder_finish(recorder, show_nothing);
    recorder_command_status(recorder);
    recorder_free(recorder);
    return 0;
}

static bool save_profiles(const struct run *run, const char *folder, struct error *error)
{
    bool is_saved = true;

    EACH_KIND (kind) {
        if (!is_saved || !run->profiles[kind])
            continue;

        char *name = xasprintf("%s.pprof", profile_kinds[kind].file);
        struct buffer content = {0};

        pprof_encode(run->profiles[kind], &content);

        char *written = own_file_write(folder, name, &content, error);

        is_saved = written || FAIL(error, "ran, but %s", error->text);
        buffer_free(&content);
        free(written);
        free(name);
    }
    return is_saved;
}

static bool has_succeeded(const struct run *run, struct error *error)
{
    if (!run->is_finished || run->damaged_bytes || !run->profiles[RUN_CPU] ||
        !run->profiles[RUN_WALL] || !run->profiles[RUN_HEAP])
        return FAIL(error, "could not be recorded whole; is the disk full?");
    return (run->end.ending == ENDING_EXIT && !run->end.status) ||
           FAIL(error, "%s", describe_ending(run));
}

struct run *runner_record(const char *command, const struct run_options *options,
                          const char *folder, struct error *error)
{
    char *recording = xasprintf("%s/recording", folder);
    const pid_t child = start_child();
    struct run *run = NULL;

    if (!child)
        _exit(record(command, options, recording));
    if (!wait_for(child, error))
        error_set(error, "could not be recorded: the recorder %s", error->text);
    else if (!(run = run_load(recording, error)))
        error_set(error, "could not be recorded: %s", error->text);
    if (run && (!save_profiles(run, folder, error) || !has_succeeded(run, error))) {
        run_free(run);
        run = NULL;
    }
    free(recording);
    return run;
}

void runner_print_complaints(void)
{
    char tail[TAIL_BYTES + 1] = "", *lines[TAIL_LINES], *rest;
    const off_t size = lseek(fileno(complaints), 0, SEEK_END);
    size_t count = 0;

    if (pread(fileno(complaints), tail, TAIL_BYTES, MAX(size - TAIL_BYTES, 0)) <= 0)
        return;
    for (char *line = strtok_r(tail, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        lines[count++ % TAIL_LINES] = line;
    for (size_t i = count - MIN(count, TAIL_LINES); i < count; i++)
        print_note("| %s", lines[i % TAIL_LINES]);
}
