#include "report/outputs.h"

#include "analysis/diagnosis.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text/escape.h"
#include "profile/filter.h"
#include "profile/formats/pprof.h"
#include "report/gpu_report.h"
#include "report/own_files.h"
#include "report/page/page.h"
#include "report/views.h"

#include <errno.h>

enum { LONGEST_NAME_PART = 100 };

struct job {
    struct run *run;
    const struct output_options *options;
    struct outputs *outputs;
    struct buffer content;
    const char *phases; /* the subfolder */
};

/* A full disk gets one warning, and the recorder may have given it. */
static void note_failure(struct job *job, const struct error *error)
{
    if (!job->outputs->failed && !job->run->warning_of[WARNING_UNWRITTEN])
        run_warn(job->run, "Files are missing: %s. %s, then run `vigil report` on the folder.",
                 error->text,
                 errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? "Make room" : "Mend that");
    job->outputs->failed = true;
    job->outputs->failure = *error;
}

/* `written` is the name that the file got, or NULL. It is freed. */
static void note_file(struct job *job, const char *name, char *written, const struct error *error,
                      bool is_listed)
{
    struct buffer *others = &job->outputs->other_names;

    if (!written)
        return note_failure(job, error);
    if (is_listed)
        ARRAY_PUSH(job->outputs->files, run_copy_text(job->run, written));
    if (strcmp(name, written) != 0)
        buffer_printf(others, "%s%s/%s", others->size ? ", " : "", job->options->folder, written);
    free(written);
}

/* Writes the content and empties it. */
static void save(struct job *job, struct buffer *content, const char *stem, const char *suffix,
                 bool is_listed)
{
    char *name = xasprintf("%s%s", stem, suffix);
    struct error error;

    note_file(job, name, own_file_write(job->options->folder, name, content, &error), &error,
              is_listed);
    content->size = 0;
    free(name);
}

void outputs_save(struct outputs *outputs, struct run *run, const char *folder, const char *name,
                  struct buffer *content, bool is_listed)
{
    save(&(struct job){run, &(struct output_options){folder}, outputs}, content, name, "",
         is_listed);
}

static void announce(const struct job *job, const char *step)
{
    if (job->options->progress)
        job->options->progress(step);
}

static void save_view_file(struct job *job, size_t view, const char *suffix, struct buffer *content)
{
    if (content->size)
        save(job, content, view_file(view), suffix, true);
    buffer_free(content);
}

static void write_views(struct job *job, struct drawing *drawing)
{
    announce(job, "writing profiles");
    views_end(drawing);
    for (size_t i = 0; i < VIEW_COUNT; i++) {
        save_view_file(job, i, ".pprof", &drawing->profiles[i]);
        save_view_file(job, i, ".flame.svg", &drawing->flames[i]);
    }
}

static void finish_graphs(struct job *job, struct call_graphs *graphs)
{
    struct error error = {""};

    for (size_t i = 0; i < VIEW_COUNT; i++) {
        if (view_exists(job->run, i) && call_graphs_take(graphs, &job->content, &error))
            save(job, &job->content, view_file(i), ".pprof.svg", true);
        job->content.size = 0;
    }
    call_graphs_free(graphs);
    if (*error.text)
        run_warn(job->run, "Call graphs are missing: %s", error.text);
}

/* Different texts give different file names, and none leaves the folder. */
static void add_name_part(struct buffer *name, const char *text)
{
    const size_t limit = name->size + LONGEST_NAME_PART;
    const char *at = text, *end = text + strlen(text);

    while (at < end && name->size < limit) {
        const char *start = at;
        const uint32_t c = utf8_next(&at, end);

        if (c < 0x80 ? c > ' ' && c != 0x7f && !strchr("/\\%:*?\"'<>|&;$`", (int)c)
                     : c >= 0xa0 && c != REPLACEMENT_CHARACTER)
            utf8_add(name, c);
        else
            while (start < at)
                buffer_printf(name, "%%%02X", (uint8_t)*start++);
    }
    if (at < end)
        buffer_printf(name, "~%08x", (uint32_t)hash_text(text));
}

struct phase_choice {
    const struct map *groups;
    size_t group;
};

static bool is_in_group(const struct profile *profile, const struct sample *sample, void *context)
{
    const struct phase_choice *choice = context;
    const struct label *phase = sample_label(profile, sample, "phase");

    return phase && map_get(choice->groups, phase->text) == choice->group + 1;
}

static void write_phase_profiles(struct job *job, enum run_profile kind)
{
    struct run *run = job->run;
    struct buffer name = {0};
    struct map groups = {0};

    run_map_phase_labels(run, run->profiles[kind], &groups);
    ARRAY_EACH (group, run->phase_groups) {
        struct phase_choice choice = {&groups, (size_t)(group - run->phase_groups.items)};

        if (!group->has_files || (kind == RUN_HEAP && !group->heap))
            continue;

        struct profile *part = kind == RUN_HEAP
                                   ? group->heap
                                   : profile_filter(run->profiles[kind], is_in_group, &choice);

        part->duration = group->time;
        pprof_encode(part, &job->content);
        name.size = 0;
        buffer_add_text(&name, job->phases);
        add_name_part(&name, run->facts.program);
        buffer_add_byte(&name, '_');
        add_name_part(&name, group->benchmark);
        save(job, &job->content, buffer_text(&name), profile_kinds[kind].phase_suffix, false);
        if (part != group->heap)
            profile_free(part);
    }
    buffer_free(&name);
    map_free(&groups);
}

static void write_phases(struct job *job)
{
    struct run *run = job->run;
    char *folder = xasprintf("%s/phases", job->options->folder);
    const bool is_taken = file_type(folder) && file_type(folder) != S_IFDIR;
    struct error error;

    free(folder);
    job->phases = is_taken ? OTHER_NAME_PREFIX "phases/" : "phases/";
    folder = xasprintf("%s/%s", job->options->folder, job->phases);
    summary_benchmarks(run, &job->content);
    save(job, &job->content, "phases.txt", "", true);
    if (folder_create(folder, &error)) {
        note_file(job, "phases/", xstrdup(job->phases), &error, true);
        EACH_KIND (kind)
            if (run->profiles[kind] && profile_kinds[kind].phase_suffix)
                write_phase_profiles(job, kind);
    } else {
        note_failure(job, &error);
    }
    if (run->phase_groups.count > RUN_MAX_PHASE_FILES)
        run_warn(run,
                 "Only the %d longest of %zu phase names have files. `vigil top --phase NAME` "
                 "shows any of them.",
                 RUN_MAX_PHASE_FILES, run->phase_groups.count);
    free(folder);
}

static void write_gpu_operations(struct job *job)
{
    char *path = xasprintf("%s/" GPU_CSV_NAME, job->options->folder);
    struct error error;

    announce(job, "writing GPU operations");

    struct draft draft = draft_open(path);
    const bool is_whole = draft.fd >= 0 && gpu_csv_write(job->run, draft.fd);

    note_file(job, GPU_CSV_NAME,
              own_file_place(job->options->folder, GPU_CSV_NAME, &draft, is_whole, &error), &error,
              true);
    free(path);
}

static void write_summaries(struct job *job)
{
    const struct terminal plain = {.width = 100,
                                   .bold = "",
                                   .dim = "",
                                   .red = "",
                                   .green = "",
                                   .yellow = "",
                                   .cyan = "",
                                   .reset = ""};
    struct outputs *outputs = job->outputs;

    summary_json(&outputs->findings, &outputs->files, &job->content);
    save(job, &job->content, "summary.json", "", true);
    summary_text(&outputs->findings, job->options->folder, &(file_names){0}, &plain, &job->content);
    save(job, &job->content, "summary.txt", "", false);
}

/* The page is made while the views are drawn, but stored after them, since they matter more on a
 * disk that is nearly full. */
void outputs_write(struct run *run, const struct output_options *options, struct outputs *outputs)
{
    struct job job = {run, options, outputs};
    const bool has_source = !options->no_source && !run->facts.no_source;
    struct buffer page = {0};
    struct drawing drawing;

    *outputs = (struct outputs){0};
    diagnose(run);
    announce(&job, "making the page");
    views_begin(run, options->graphs, &drawing);
    findings_make(run, &outputs->findings);
    page_write(&outputs->findings, has_source, &page);

    const size_t warnings_on_page = run->warnings.count;

    write_views(&job, &drawing);
    if (run->profiles[RUN_GPU])
        write_gpu_operations(&job);
    if (run->phases.count)
        write_phases(&job);
    if (run->warnings.count != warnings_on_page) {
        page.size = 0;
        page_write(&outputs->findings, has_source, &page);
    }
    save(&job, &page, "report.html", "", true);
    announce(&job, "drawing call graphs");
    finish_graphs(&job, drawing.graphs);
    write_summaries(&job);
    buffer_free(&page);
    buffer_free(&job.content);
}

void outputs_write_profiles(struct run *run, const struct output_options *options,
                            struct outputs *outputs)
{
    struct job job = {run, options, outputs};
    struct drawing drawing;

    *outputs = (struct outputs){0};
    views_begin(run, options->graphs, &drawing);
    write_views(&job, &drawing);
    finish_graphs(&job, drawing.graphs);
    buffer_free(&job.content);
}

void outputs_free(struct outputs *outputs)
{
    findings_free(&outputs->findings);
    ARRAY_FREE(outputs->files);
    buffer_free(&outputs->other_names);
}
