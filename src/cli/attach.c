/* vigil attach. */
#include "base/text/units.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/session.h"
#include "cli/session/user_preload.h"

static int attach(int argc, char **argv)
{
    struct session session = {0};
    int64_t pid = 0;

    restart_without_preload(argv);

    const int first = run_options_parse(&attach_command, argc, argv, &session.options);

    if (first < 0)
        return EXIT_VIGIL_FAILED;
    if (session.options.wants_help) {
        print_help(&attach_command);
        return 0;
    }
    if (first != argc - 1 || !parse_count(argv[first], &pid) || pid < 1 || pid > INT32_MAX) {
        print_error("attach needs one process id, as in `vigil attach 1234 -d 10`");
        return EXIT_VIGIL_FAILED;
    }
    if ((session.options.capture.profiles & PROFILE_LOST) && !session.options.capture.injects) {
        print_error("an attached process needs --inject to be searched for lost memory");
        return EXIT_VIGIL_FAILED;
    }
    if (rank_is_left_out(session.options.ranks))
        return 0;
    if (!session_attach(&session, STARTED_BY_ATTACH, (pid_t)pid))
        return EXIT_VIGIL_FAILED;
    if (!session.options.is_quiet && !session.options.capture.duration)
        print_note("recording process %d until it ends, or Ctrl-C", (int)pid);

    const bool is_whole = session_record(&session);

    session_print_summary(&session);

    const int status = is_whole ? session_judge_leaks(&session) : EXIT_VIGIL_FAILED;

    session_close(&session);
    return status;
}

const struct command attach_command = {
    "attach",
    attach,
    .summary = "profile a process that is already running",
    .usage = {"PID [OPTIONS]"},
    .operands = OPERANDS_PID,
    .about = "Records a process with its threads and descendants. Without --inject nothing is "
             "loaded into it, and page faults stand in for a heap profile; Go needs neither.",
    .options = {{run_option_rows, .unlisted = "gpu gpu-instructions no-agent"}},
    .examples = {"vigil attach 1234 -d 10", "vigil attach $(pidof redis-server) --wall",
                 "vigil attach 1234 --heap --inject -d 60"},
};
