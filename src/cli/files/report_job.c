#include "cli/files/report_job.h"

#include "base/file.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/session/progress.h"
#include "cli/session/session.h"
#include "report/outputs.h"
#include "report/own_files.h"
#include "report/page/page.h"
#include "report/text/job_summary.h"

#include <unistd.h>

bool is_job_folder(const char *folder)
{
    char *recording = xasprintf("%s/recording", folder);
    rank_array ranks = is_folder(recording) ? (rank_array){0} : ranks_in_folder(folder);
    const bool has_ranks = ranks.count > 0;

    ARRAY_FREE(ranks);
    free(recording);
    return has_ranks;
}

/* A rank that was killed with its recorder has none. */
static void find_pages(struct job *job, const char *folder)
{
    static const char *const names[] = {OTHER_NAME_PREFIX "report.html", "report.html"};

    ARRAY_EACH (rank, job->ranks)
        for (size_t i = 0; i < COUNT(names) && !rank->page; i++) {
            char *path = xasprintf("%s/rank-%d/%s", folder, rank->number, names[i]);

            if (access(path, F_OK) == 0)
                rank->page = run_copy_text(job->merged, path + strlen(folder) + 1);
            free(path);
        }
}

static void write_files(struct job *job, const char *folder, bool with_source,
                        struct outputs *outputs)
{
    const struct terminal plain = terminal_of(-1);
    struct buffer content = {0};

    outputs_write_profiles(job->merged,
                           &(struct output_options){.folder = folder, .progress = progress_show},
                           outputs);
    find_pages(job, folder);
    page_write_job(job, with_source && !job->merged->facts.no_source, &content);
    outputs_save(outputs, job->merged, folder, "report.html", &content, true);
    job_summary_json(job, &outputs->files, &content);
    outputs_save(outputs, job->merged, folder, "summary.json", &content, true);
    job_summary_text(job, folder, &(file_names){0}, &plain, &content);
    outputs_save(outputs, job->merged, folder, "summary.txt", &content, false);
    buffer_free(&content);
}

int report_job(const char *folder, bool is_quiet, bool with_source)
{
    struct outputs outputs;
    struct error error;

    if (!is_quiet)
        progress_begin();

    struct job *job = job_load(folder, progress_show, &error);

    if (job) {
        job_diagnose(job);
        write_files(job, folder, with_source, &outputs);
    }
    progress_end();
    if (!job)
        quit("%s", error.text);
    if (!is_quiet) {
        const struct terminal terminal = terminal_of(STDOUT_FILENO);
        struct buffer text = {0};

        job_summary_text(job, folder, &outputs.files, &terminal, &text);
        write_fully(STDOUT_FILENO, text.bytes, text.size);
        buffer_free(&text);
    }
    if (outputs.failed)
        print_error("%s", outputs.failure.text);
    print_other_names(&outputs);

    const int status = outputs.failed ? EXIT_TROUBLE : 0;

    outputs_free(&outputs);
    job_free(job);
    return status;
}
