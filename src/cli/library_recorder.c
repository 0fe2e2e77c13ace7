/* The recorder that vigil_start runs: `vigil library-recorder PID DIR OPTIONS SIGHT`, with a socket
 * to the program. It is no part of the interface, and changes with the library.
 *
 * And that of the Go package, `vigil package-recorder PID OPTION...`, which never changes. */
#include "base/text/escape.h"
#include "base/text/units.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/session.h"
#include "wire/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ON_DEMAND_KEEP = 2 << 20 };

/* Of the program's descriptors it keeps only standard error, and none of its ignored signals. */
static void leave_the_programs_belongings(void)
{
    const int null = open(_PATH_DEVNULL, O_RDWR);

    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    closefrom(LIBRARY_SOCKET_FD + 1);
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE || number == SIGPROF ? SIG_IGN : SIG_DFL);
}

/* The first word is no option. */
static bool parse_words(int count, char **words, struct run_options *options)
{
    words[0] = "run";

    const int first = run_options_parse(&run_command, count, words, options);
    const char *unusable = options->capture.no_agent ? "--no-agent"
                           : options->wants_help     ? "--help"
                                                     : NULL;

    if (first >= 0 && first < count)
        print_error("'%s' is not an option; see `vigil run --help`", words[first]);
    else if (first == count && unusable)
        print_error("%s cannot be used from within the program; see `vigil run --help`", unusable);
    return first == count && !unusable;
}

static bool parse_options(char *text, const char *folder, struct run_options *options)
{
    ARRAY(char *) words = {0};
    char *rest;

    ARRAY_PUSH(words, NULL);
    for (char *word = strtok_r(text, " \t\n", &rest); word; word = strtok_r(NULL, " \t\n", &rest))
        ARRAY_PUSH(words, word);
    ARRAY_PUSH(words, NULL);

    const bool is_parsed = parse_words((int)words.count - 1, words.items, options);

    ARRAY_FREE(words);
    options->folder = *folder ? folder : options->folder;
    return is_parsed;
}

static int refuse(int cause)
{
    handover_send(LIBRARY_SOCKET_FD, &(struct handover){cause && cause != EIO ? cause : EINVAL},
                  -1);
    return EXIT_VIGIL_FAILED;
}

static int64_t sample_count(const struct run *run, enum run_profile profile)
{
    return profile == RUN_HEAP ? run->heap.samples
                               : profile_total(run->profiles[profile], SAMPLES_COLUMN);
}

/* A program that has turned itself into a daemon would not otherwise learn that it is unrecorded.
 */
static void mention_survivors(const struct session *session)
{
    const char *warning = session->run->warning_of[WARNING_SURVIVORS];

    if (warning && !session->options.is_quiet)
        print_warning("%s", warning);
}

static void announce(const struct session *session)
{
    EACH_KIND (kind) {
        const struct profile_kind *row = &profile_kinds[kind];
        const char *what = kind == RUN_HEAP ? "memory" : row->name;

        if (session->options.is_quiet || !row->option ||
            !(session->options.capture.profiles & row->bit))
            continue;
        if (session->run)
            print_note("%s profiling disabled, %s/%s.pprof (%s)", what, session->folder.path,
                       row->file, format_samples(sample_count(session->run, kind)).text);
        else
            print_note("%s profiling enabled, %s/%s.pprof", what, session->folder.path, row->file);
    }
}

/* The recording stays in memory, and lasts while any process wants a profile from it. */
static void prepare_to_serve(struct run_options *options)
{
    options->is_quiet = options->capture.is_on_demand = options->capture.wait = true;
    options->capture.keep.size = ON_DEMAND_KEEP;
}

static int record_to_the_end(struct session *session)
{
    const bool is_whole = session_record(session);

    if (session->warning)
        print_warning("%s", session->warning);
    print_other_names(&session->outputs);
    if (is_whole) {
        announce(session);
        mention_survivors(session);
        recorder_confirm_files(session->recorder);
    }
    session_close(session);
    return 0;
}

static int record_for_library(int argc, char **argv)
{
    struct session session = {0};
    int64_t pid;
    char go;

    if (argc != 5 || !parse_count(argv[1], &pid) || recv(LIBRARY_SOCKET_FD, &go, 1, 0) != 1) {
        print_error("library-recorder is for vigil_start alone; use `vigil attach`");
        return EXIT_VIGIL_FAILED;
    }
    leave_the_programs_belongings();

    const bool is_on_demand = text_starts_with(argv[3], ON_DEMAND_OPTION);

    if (!parse_options(argv[3] + (is_on_demand ? strlen(ON_DEMAND_OPTION) : 0), argv[2],
                       &session.options))
        return refuse(EINVAL);
    session.options.capture.agent_sees_threads = strcmp(argv[4], SEES_THREADS) == 0;
    if (is_on_demand)
        prepare_to_serve(&session.options);
    if (rank_is_left_out(session.options.ranks))
        return refuse(HANDOVER_NOT_WANTED);
    if (!session_attach(&session, STARTED_BY_LIBRARY, (pid_t)pid))
        return refuse(errno);
    announce(&session);
    if (!recorder_hand_over(session.recorder, LIBRARY_SOCKET_FD)) {
        session_abandon(
            &session,
            &(struct error){"cannot share memory with the program; is ulimit -f too low?"});
        return refuse(ENOMEM);
    }
    close(LIBRARY_SOCKET_FD);
    if (is_on_demand) {
        session_capture(&session);
        recorder_free(session.recorder);
        return 0;
    }
    return record_to_the_end(&session);
}

const struct command library_recorder_command = {"library-recorder", record_for_library};

/* It tells its pid, so that the program can let it look, and then waits for the first message. */
static int record_for_package(int argc, char **argv)
{
    struct session session = {0};
    char text[24];
    int64_t pid;

    if (argc < 2 || !parse_count(argv[1], &pid) || isfdtype(LIBRARY_SOCKET_FD, S_IFSOCK) != 1) {
        print_error("package-recorder is for Vigil's Go package alone; use `vigil attach`");
        return EXIT_VIGIL_FAILED;
    }
    leave_the_programs_belongings();
    if (!parse_words(argc - 1, argv + 1, &session.options))
        return EXIT_VIGIL_FAILED;
    if (rank_is_left_out(session.options.ranks))
        return 0;

    const pid_t orphan = fork();

    if (orphan < 0)
        print_error("cannot start the recorder: %s", strerror(errno));
    if (orphan)
        return 0;
    session.options.capture.no_agent = true;
    fcntl(LIBRARY_SOCKET_FD, F_SETFD, FD_CLOEXEC);
    send(LIBRARY_SOCKET_FD, text, (size_t)snprintf(text, sizeof text, "%d", getpid()), 0);
    if (recv(LIBRARY_SOCKET_FD, text, sizeof text, MSG_PEEK) <= 0 ||
        !session_attach(&session, STARTED_BY_LIBRARY, (pid_t)pid))
        return EXIT_VIGIL_FAILED;
    announce(&session);
    recorder_serve(session.recorder, LIBRARY_SOCKET_FD);
    return record_to_the_end(&session);
}

const struct command package_recorder_command = {"package-recorder", record_for_package};
