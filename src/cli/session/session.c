#include "cli/session/session.h"

#include "base/file.h"
#include "base/text/secrets.h"
#include "base/text/units.h"
#include "capture/tasks/proc.h"
#include "cli/messages.h"
#include "cli/session/progress.h"
#include "report/svg/call_graph.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { LONGEST_CMDLINE = 8 << 20 };

static bool has_folder(const struct session *session)
{
    return !session->options.capture.is_on_demand;
}

bool session_open(struct session *session, enum start_mode mode, const char *program,
                  const char *command)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct error error;

    if (has_folder(session) &&
        !job_folder_open(&session->job, &session->folder, &session->options, program, &error)) {
        const int cause = errno;

        print_error("%s", error.text);
        errno = cause;
        return false;
    }

    char *recording = has_folder(session) ? xasprintf("%s/recording", session->folder.path) : NULL;

    if (has_folder(session))
        own_files_begin(session->folder.path);
    gethostname(host, sizeof host - 1);

    const struct run_record run = {.mode = mode,
                                   .command = command,
                                   .program = program,
                                   .host = host,
                                   .version = VIGIL_VERSION,
                                   .rank = session->job.rank.number,
                                   .rank_count = session->job.rank.count,
                                   .no_source = session->options.no_source,
                                   .job = session->job.rank.job,
                                   .picked_ranks = session->job.picked,
                                   .known_leaks = session->options.known_leaks};

    session->recorder = recorder_new(&session->options.capture, &run, recording, &error);
    free(recording);
    if (!session->recorder || !services_open(&session->services, &session->options, &run, &error))
        session_abandon(session, &error);
    return session->recorder;
}

bool session_attach(struct session *session, enum start_mode mode, pid_t pid)
{
    char program[NAME_MAX + 1], *path = xasprintf("/proc/%d/cmdline", pid);
    struct buffer cmdline = {0}, command = {0};
    struct task_stat stat = {.name = "process"};
    struct error error;

    file_read(path, LONGEST_CMDLINE, &cmdline, NULL);
    text_add_masked_cmdline(&command, &cmdline, '\0');
    proc_stat(pid, 0, &stat);

    /* The kernel cuts the name to 15 bytes; the first argument may have the rest. */
    const char *first = path_last_part(buffer_text(&command));

    snprintf(program, sizeof program, "%s",
             strlen(stat.name) == 15 && strncmp(first, stat.name, 15) == 0 ? first : stat.name);
    command.size = 0;
    text_add_masked_cmdline(&command, &cmdline, ' ');

    const bool is_open =
        session_open(session, mode, program, command.size ? buffer_text(&command) : program);

    buffer_free(&cmdline);
    buffer_free(&command);
    free(path);
    if (!is_open)
        return false;
    if (recorder_attach(session->recorder, pid, &error))
        return true;
    session_abandon(session, &error);
    errno = EPERM;
    return false;
}

void session_abandon(struct session *session, const struct error *error)
{
    const int cause = errno;

    print_error("%s", error->text);
    free(services_close(&session->services));
    if (session->recorder)
        recorder_free(session->recorder);
    session->recorder = NULL;
    if (has_folder(session)) {
        run_folder_undo(&session->folder);
        run_folder_close(&session->folder);
    }
    errno = cause;
}

static void show_naming(size_t addresses_left)
{
    char *step = xasprintf("finding names for %s addresses (Ctrl-C skips them)",
                           format_count((int64_t)addresses_left).text);

    progress_show(step);
    free(step);
}

struct run *write_reports(const struct report_request *request, struct outputs *outputs)
{
    struct error error;

    progress_show("reading the recording");

    struct call_graphs *graphs = call_graphs_new_early();
    struct run *run =
        run_load_range(request->recording, request->unwritten, &request->range, NULL, &error);

    if (run && request->warning)
        run_warn(run, "%s", request->warning);
    if (run)
        outputs_write(
            run,
            &(struct output_options){request->output, progress_show, request->no_source, graphs},
            outputs);
    else
        call_graphs_free(graphs);
    progress_end();
    if (!run)
        print_error("%s", error.text);
    return run;
}

void session_capture(struct session *session)
{
    services_start(&session->services, &session->options, session->recorder);
    recorder_run(session->recorder);
    if (!session->options.is_quiet)
        progress_begin();
    recorder_finish(session->recorder, show_naming);
    session->warning = services_close(&session->services);
}

bool session_record(struct session *session)
{
    job_folder_publish(&session->job, &session->folder);
    session_capture(session);

    const int held = live_reader_folder(recorder_share(session->recorder).live_reader);
    char *recording = run_folder_follow(&session->folder, held);

    session->run = write_reports(
        &(struct report_request){recording, recorder_unwritten(session->recorder), WHOLE_RANGE,
                                 session->folder.path, .warning = session->warning},
        &session->outputs);
    free(recording);
    return session->run && !session->outputs.failed;
}

void print_summary(const struct outputs *outputs, const char *folder, int fd)
{
    const struct terminal terminal = terminal_of(fd);
    struct buffer text = {0};

    if (terminal.interactive)
        buffer_add_byte(&text, '\n');
    summary_text(&outputs->findings, folder, &outputs->files, &terminal, &text);
    write_fully(fd, text.bytes, text.size);
    buffer_free(&text);
}

void print_other_names(const struct outputs *outputs)
{
    if (outputs->other_names.size)
        print_warning("files that Vigil did not write were left alone, and it wrote %.*s instead",
                      (int)outputs->other_names.size, outputs->other_names.bytes);
}

void session_print_summary(const struct session *session)
{
    if (session->warning && session->options.is_quiet)
        print_warning("%s", session->warning);
    if (session->run && !session->options.is_quiet)
        print_summary(&session->outputs, session->folder.path, STDERR_FILENO);
    else if (session->run && session->outputs.failed)
        print_warning("%s", session->outputs.failure.text);
    print_other_names(&session->outputs);
    if (!session->options.is_quiet)
        job_folder_print_hint(&session->job);
}

int session_judge_leaks(const struct session *session)
{
    const struct run *run = session->run;

    if (!session->options.fails_on_leaks)
        return 0;
    if (run && run->lost.total.objects) {
        print_error("%s of memory is lost; `vigil top --lost %s` shows where it was allocated",
                    format_bytes(run->lost.total.amount.bytes).text, session->folder.path);
        return EXIT_MEMORY_LOST;
    }
    if (run && !run->lost.has_failed && (run->lost.scanned || !run->lost.unscanned.count))
        return 0;
    if (run)
        print_error("cannot tell whether memory is lost: %s was not scanned, because %s",
                    run->lost.unscanned.items->process, run->lost.unscanned.items->reason);
    return EXIT_VIGIL_FAILED;
}

void session_close(struct session *session)
{
    if (session->run) {
        outputs_free(&session->outputs);
        run_free(session->run);
    }
    run_folder_close(&session->folder);
    job_folder_close(&session->job);
    free(session->warning);
    recorder_free(session->recorder);
}
