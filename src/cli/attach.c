/* vigil attach. */
#include "base/text/units.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/session.h"
#include "cli/session/user_preload.h"

#include <stdio.h>

static int attach(int argc, char **argv)
{
    struct session session = {0};
    int64_t pid = 0;

    restart_without_preload(argv);

    const int first = run_options_parse(argc, argv, false, &session.options);

    if (first < 0)
        return EXIT_VIGIL_FAILED;
    if (session.options.wants_help)
        return fputs(attach_command.help, stdout) < 0;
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
    "profile a process that is already running",
    "Usage: vigil attach PID [OPTIONS]\n\n"
    "Records a process with its threads and descendants, and leaves it as it was. Nothing is "
    "loaded\n"
    "into it, so there is no heap profile, only resident memory.\n\n" RUN_OPTIONS_HELP "\n"
    "Examples:\n"
    "  vigil attach 1234 -d 10\n"
    "  vigil attach $(pidof redis-server) --wall\n",
    attach,
};
