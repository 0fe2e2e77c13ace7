/* vigil run. */
#include "base/file.h"
#include "base/text/secrets.h"
#include "base/text/units.h"
#include "capture/launch.h"
#include "capture/rescue.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/session.h"
#include "cli/session/user_preload.h"
#include "wire/preload.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns 0, or the status to end with. */
static int check_program(const char *name, const char *program)
{
    if (!program) {
        print_error("%s: command not found%s", name,
                    access(name, X_OK) == 0 && !is_folder(name)
                        ? "; for the one in this folder, put ./ before it"
                        : "");
        return EXIT_NOT_FOUND;
    }
    if (access(program, X_OK) == 0 && !is_folder(program))
        return 0;

    const int cause = is_folder(program) ? EISDIR : errno;

    print_error("cannot run %s: %s%s", program, strerror(cause),
                cause == EACCES ? "; is it executable (chmod +x)?" : "");
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int end_like(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);

    sigset_t only;

    /* Any core file is the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    raise(WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return 128 + WTERMSIG(status);
}

static int profile_command(struct session *session, char **words)
{
    char found[PATH_MAX];
    const char *program = *words[0] ? program_in_path(words[0], found) : NULL;
    struct buffer command = {0};
    struct error error;
    int status = check_program(words[0], program);

    if (status)
        return status;
    if (rank_is_left_out(session->options.ranks)) {
        execvpe(program, words, original_environment());
        print_error("cannot run %s: %s", program, strerror(errno));
        return EXIT_CANNOT_RUN;
    }
    char **environment = original_environment();

    rescue_begin(program, words, environment);
    text_add_masked_command(&command, (const char *const *)words, ' ');

    const bool is_open =
        session_open(session, STARTED_BY_RUN, path_last_part(words[0]), buffer_text(&command));

    buffer_free(&command);
    if (!is_open)
        return EXIT_VIGIL_FAILED;
    rescue_follow(session->recorder, session->folder.path);
    if ((status = recorder_launch(session->recorder, program, words, environment, &error))) {
        rescue_end(W_EXITCODE(status, 0));
        session_abandon(session, &error);
        return status;
    }
    session_record(session);
    session_print_summary(session);
    status = recorder_command_status(session->recorder);
    status = status ? status : W_EXITCODE(session_judge_leaks(session), 0);
    rescue_end(status);
    session_close(session);
    return end_like(status);
}

static int run(int argc, char **argv)
{
    struct session session = {0};

    restart_without_preload(argv);

    const int first = run_options_parse(&run_command, argc, argv, &session.options);

    if (first < 0)
        return EXIT_VIGIL_FAILED;
    if (session.options.wants_help) {
        print_help(&run_command);
        return 0;
    }
    if (session.options.capture.injects) {
        print_error("--inject is for `vigil attach`; `vigil run` records the heap without it");
        return EXIT_VIGIL_FAILED;
    }
    if (first == argc) {
        print_error("run needs a command, as in `vigil run -- ./program`");
        return EXIT_VIGIL_FAILED;
    }
    return profile_command(&session, argv + first);
}

const struct command run_command = {
    "run",
    run,
    .summary = "profile a command and all that it starts",
    .usage = {"[OPTIONS] [--] COMMAND..."},
    .operands = OPERANDS_COMMAND,
    .about =
        "Records the CPU time, wall time and heap of COMMAND and its children, prints a summary on "
        "standard error, and ends as COMMAND did. Vigil's own failures are 125, 126 and 127.",
    .options = {{run_option_rows, .unlisted = "inject"}},
    .examples = {"vigil run -- ./server --port 8080", "vigil run --cpu -o before -- make -j8",
                 "vigil run --heap --heap-rate 1 -- ./parser input.txt"},
};

/* In a process of its own, since it may fail as the recorder did. */
static void write_what_was_recorded(const char *folder)
{
    const pid_t reporter = *folder ? fork() : -1;

    if (reporter == 0) {
        execl(own_command(), "vigil", "report", "--", folder, (char *)NULL);
        _exit(EXIT_VIGIL_FAILED);
    }
    if (reporter > 0)
        waitpid(reporter, NULL, 0);
}

static int stand_by(int argc, char **argv)
{
    int64_t command, status;

    if (argc != 4 || !parse_count(argv[1], &command) || !parse_count(argv[2], &status))
        quit(STAND_BY_COMMAND " is for `vigil run` alone");
    prctl(PR_SET_NAME, "vigil");
    if (command)
        status = rescue_wait_for((pid_t)command);
    write_what_was_recorded(argv[3]);
    return end_like((int)status);
}

const struct command stand_by_command = {STAND_BY_COMMAND, stand_by};
