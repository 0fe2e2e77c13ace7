/* Ranks start at any time on hosts whose file system may have no locks, so they never wait for each
 * other and no two touch one file. Each moves its own earlier run aside. The leading rank also
 * moves what no rank of this job owns: the merged files, and ranks that are not recorded this time.
 * What escapes that is told apart by the job's name in each recording. */
#include "cli/session/job_folder.h"

#include "base/file.h"
#include "base/map.h"
#include "cli/messages.h"
#include "profile/job/job.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* How far apart, in seconds, the ranks of a job without a name may start. */
enum { LONGEST_LAUNCH = 600 };

static char *parent_for(const char *given, const struct rank *rank)
{
    if (!given)
        return xasprintf(DEFAULT_PARENT "/job-%s", rank->job);

    char *path = xstrdup(given), *own = xasprintf("/rank-%d", rank->number), *slash;

    while ((slash = strrchr(path, '/')) && slash > path && !slash[1])
        *slash = '\0';
    /* A wrapper script may have added the rank already. */
    if (slash && slash > path && strcmp(slash, own) == 0)
        *slash = '\0';
    free(own);
    return path;
}

static bool has_run_before(const char *given, const struct rank *rank)
{
    char *parent = parent_for(given, rank);
    int64_t started;
    char *job = job_of_rank(parent, rank->number, &started);
    const bool has_run = job && strcmp(job, rank->job) == 0;

    free(job);
    free(parent);
    return has_run;
}

/* For launchers that do not name their jobs. A link holds the latest name, SERIAL-SHAPE. A rank
 * joins that job if it is recent, has the same shape and lacks this rank. Else it starts the next;
 * ranks that do so at the same moment all arrive at the same name. */
static void agree_on_name(struct rank *rank, const char *given, const char *picked)
{
    char *place = given ? parent_for(given, rank) : xstrdup(DEFAULT_PARENT);
    char *link = xasprintf("%s/.job", place), *draft = xasprintf("%s-%d", link, rank->number);
    const uint16_t shape = (uint16_t)hash_mix(hash_text(picked) + (uint64_t)rank->count);
    char latest[sizeof rank->job] = "";
    struct stat status;
    const bool is_recent = readlink(link, latest, sizeof latest - 1) > 0 &&
                           lstat(link, &status) == 0 &&
                           time(NULL) - status.st_mtime < LONGEST_LAUNCH;
    const unsigned long serial = strtoul(latest, NULL, 10);

    snprintf(rank->job, sizeof rank->job, "%lu-%04x", serial, shape);
    if (!is_recent || strcmp(rank->job, latest) != 0 || has_run_before(given, rank)) {
        snprintf(rank->job, sizeof rank->job, "%lu-%04x", serial + 1, shape);
        if (file_type(draft) == S_IFLNK)
            unlink(draft);
        if ((*latest || !file_type(link)) && folder_create(place, NULL) &&
            symlink(rank->job, draft) == 0)
            rename(draft, link);
    }
    free(draft);
    free(link);
    free(place);
}

static bool open_rank(struct run_folder *folder, const char *parent, int rank, struct error *error)
{
    char *path = xasprintf("%s/rank-%d", parent, rank);
    char *previous = xasprintf("%s/previous/rank-%d", parent, rank);
    const bool is_open = run_folder_open_at(folder, path, previous, error);
    const int cause = errno;

    free(path);
    free(previous);
    errno = cause;
    return is_open;
}

bool job_folder_open(struct job_folder *job, struct run_folder *folder, struct run_options *options,
                     const char *program, struct error *error)
{
    *job = (struct job_folder){.rank = rank_of_environment(), .picked = ""};
    if (!job->rank.is_in_job)
        return run_folder_open(folder, options->folder, program, error);
    job->picked = options->ranks ? options->ranks : "";
    job->is_default = !options->folder;
    job->leads = job->rank.number == rank_list_first(job->picked);
    options->is_quiet |= !job->leads;
    if (job->is_default && !default_parent_create(error))
        return false;
    if (!*job->rank.job)
        agree_on_name(&job->rank, options->folder, job->picked);
    job->path = parent_for(options->folder, &job->rank);
    return open_rank(folder, job->path, job->rank.number, error);
}

static bool is_owned(const struct job_folder *job, int rank)
{
    return job->rank.is_in_job && (!job->rank.count || rank < job->rank.count) &&
           rank_list_has(job->picked, rank);
}

static void set_aside_other_ranks(const struct job_folder *job, const char *parent)
{
    rank_array ranks = ranks_in_folder(parent);
    struct run_folder other;
    struct error ignored;

    ARRAY_EACH (rank, ranks)
        if (!is_owned(job, *rank) && open_rank(&other, parent, *rank, &ignored)) {
            run_folder_commit(&other);
            rmdir(other.path);
            run_folder_close(&other);
        }
    ARRAY_FREE(ranks);
}

static void set_aside_merged_files(const struct job_folder *job, const struct run_folder *folder)
{
    char *previous = xasprintf("%s/previous", job->path);
    struct run_folder parent;
    struct error ignored;

    /* The earlier job may never have been merged, and must not inherit older files. */
    if (is_folder(folder->previous))
        run_folder_clear(previous);
    if (run_folder_open_at(&parent, job->path, previous, &ignored)) {
        run_folder_commit(&parent);
        run_folder_close(&parent);
    }
    free(previous);
}

void job_folder_publish(const struct job_folder *job, struct run_folder *folder)
{
    run_folder_commit(folder);
    if (!job->rank.is_in_job) {
        set_aside_other_ranks(job, folder->path);
        if (folder->is_default)
            default_parent_link(folder->path);
    } else if (job->leads) {
        set_aside_merged_files(job, folder);
        set_aside_other_ranks(job, job->path);
        if (job->is_default)
            default_parent_link(job->path);
    }
}

void job_folder_print_hint(const struct job_folder *job)
{
    if (job->leads && job->rank.count != 1)
        print_note("that was rank %d alone; when the job has ended, `vigil report %s` merges the "
                   "ranks and shows their imbalance",
                   job->rank.number, job->path);
}

void job_folder_close(struct job_folder *job)
{
    free(job->path);
    job->path = NULL;
}
