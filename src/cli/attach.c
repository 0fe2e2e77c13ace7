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
    if (rank_is_left_out(session.options.ranks))
        return 0;
    if (!session_attach(&session, STARTED_BY_ATTACH, (pid_t)pid))
        return EXIT_VIGIL_FAILED;
    if (!session.options.is_quiet && !session.options.capture.duration)
        print_note("recording process %d until it ends, or Ctrl-C", (int)pid);

    const bool is_whole = session_record(&session);

    session_print_summary(&session);
    session_close(&session);
    return is_whole ? 0 : EXIT_VIGIL_FAILED;
}

const struct command attach_command = {
    "attach",
    attach,
    .summary = "profile a process that is already running",
    .usage = {"PID [OPTIONS]"},
    .operands = OPERANDS_PID,
    .about = "Records a process with its threads and descendants, and leaves it as it was. Nothing "
             "is loaded into it, so there is no heap profile, only resident memory.",
    .options = {{run_option_rows, .unlisted = "gpu gpu-instructions heap-rate no-agent"}},
    .examples = {"vigil attach 1234 -d 10", "vigil attach $(pidof redis-server) --wall"},
};
