#include "cli/files/input.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/text/escape.h"
#include "cli/files/perf_data.h"
#include "cli/files/report_job.h"
#include "cli/files/symbolize.h"
#include "cli/messages.h"
#include "profile/filter.h"
#include "profile/formats/drop_frames.h"
#include "profile/formats/formats.h"
#include "profile/formats/limits.h"
#include "profile/origin.h"
#include "profile/regroup.h"
#include "recording/kinds.h"
#include "report/own_files.h"
#include "report/svg/picture.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LISTED = 12 };

static char *path_in(const char *folder, const char *name)
{
    return xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

static bool holds(const char *folder, const char *name)
{
    char *path = path_in(folder, name);
    const bool found = access(path, F_OK) == 0;

    free(path);
    return found;
}

/* NULL if there is none. Where the usual name was taken, Vigil's file has the other. */
static char *file_of_kind(const char *folder, enum run_profile kind)
{
    char *other = xasprintf(OTHER_NAME_PREFIX "%s.pprof", profile_kinds[kind].file);
    const char *name = other + (holds(folder, other) ? 0 : strlen(OTHER_NAME_PREFIX));
    char *path = holds(folder, name) ? path_in(folder, name) : NULL;

    free(other);
    return path;
}

/* `option` is as in input_options. */
static bool is_chosen(enum run_profile kind, const char *option)
{
    const char *prefix = is_event_kind(kind) ? "event " : "";

    return text_starts_with(option, prefix) &&
           strcmp(option + strlen(prefix), profile_kinds[kind].name) == 0;
}

static char *file_in_run(const char *folder, const char *kind)
{
    struct buffer others = {0};

    EACH_KIND (each) {
        char *path = file_of_kind(folder, each);

        if (path && (!kind || is_chosen(each, kind))) {
            buffer_free(&others);
            return path;
        }
        if (path)
            buffer_printf(&others, " --%s%s", is_event_kind(each) ? "event " : "",
                          profile_kinds[each].name);
        free(path);
    }
    if (others.size)
        quit("the run in %s has no %s profile; it has%s", folder, kind, buffer_text(&others));
    if (access(folder, X_OK) != 0)
        quit("cannot read %s: %s", folder, strerror(errno));
    if (holds(folder, "recording"))
        quit("%s has a recording but no profiles yet; `vigil report %s` writes them", folder,
             folder);
    if (is_job_folder(folder))
        quit("%s has a folder for each rank; give one, or first merge them with `vigil report %s`",
             folder, folder);
    if (holds(folder, "latest"))
        quit("%s holds several runs; give one, such as %s", folder, path_in(folder, "latest"));
    quit("%s is a folder, but not that of a run: it has no cpu.pprof or other profile", folder);
}

static void read_file(struct input *input, const struct input_options *options)
{
    const bool piped = strcmp(input->path, "-") == 0;
    const char *path = piped ? "/dev/stdin" : input->path;
    struct file_notes notes = {0};
    struct buffer content = {0};
    struct error error;
    struct stat info;

    if (!read_through_perf(path, LIMIT_FILE_BYTES, &content, &error))
        quit("%s", error.text);
    input->profile = profile_read(content.bytes, content.size, &notes, &error);
    buffer_free(&content);
    if (!input->profile)
        quit("%s: %s", piped ? "standard input" : path, error.text);
    input->written_at = stat(path, &info) == 0 ? nanoseconds_of(info.st_mtim) : 0;
    symbolize(input->profile, input->written_at, options->binary, &notes);
    profile_drop_frames(&input->profile, &notes);
    ARRAY_EACH (warning, notes.warnings)
        print_warning("%s: %s", piped ? "standard input" : path, *warning);
    notes_free(&notes);
}

static bool is_of_kind(const struct profile *profile, const char *kind)
{
    EACH_KIND (each)
        if (is_chosen(each, kind))
            return profile_find_column(profile,
                                       profile_kinds[each].columns[kind_column(each)][0]) >= 0;
    return false;
}

static size_t find_column(const struct input *input, const char *type, const char *advice)
{
    const struct profile *profile = input->profile;
    const int column = type ? profile_find_column(profile, type) : 0;
    struct buffer types = {0};

    if (column >= 0)
        return type ? (size_t)column : profile_default_column(profile);
    for (size_t i = 0; i < profile->type_count; i++)
        buffer_printf(&types, "%s%s", i ? ", " : "", profile_text(profile, profile->types[i].type));
    quit("%s has no sample type '%s'; it has %s%s", input->path, type, buffer_text(&types), advice);
}

/* The values of a label, or with no `key` the keys, as a list for a message. Returns how many. */
static size_t list_labels(const struct profile *profile, const char *key, struct buffer *list)
{
    struct intern_table seen = {0};
    struct amount scratch;

    ARRAY_EACH (sample, profile->samples)
        for (const struct label *label = sample->labels;
             label < sample->labels + sample->label_count; label++) {
            const char *its_key = profile_text(profile, label->key);

            if (!key || strcmp(key, its_key) == 0)
                intern_text(&seen, key ? label_value(profile, label, &scratch) : its_key);
        }

    const size_t count = seen.entries.count;

    for (uint32_t i = 0; i < MIN(count, MOST_LISTED); i++)
        buffer_printf(list, "%s%.60s", i ? ", " : "", (const char *)interned_bytes(&seen, i));
    buffer_add_text(list, !count ? "none" : count > MOST_LISTED ? " and more" : "");
    intern_free(&seen);
    return count;
}

void require_label(const struct input *input, const char *key, const char *other_choices)
{
    struct buffer keys = {0};

    ARRAY_EACH (sample, input->profile->samples)
        if (sample_label(input->profile, sample, key))
            return;
    if (!input->profile->samples.count)
        return;
    list_labels(input->profile, NULL, &keys);
    quit("%s has no label '%s' (its labels: %s)%s", input->path, key, buffer_text(&keys),
         other_choices);
}

static bool keeps_anything(const struct selection *selection, const struct profile *profile)
{
    struct profile *kept = selection_apply(selection, profile);
    const bool any = kept->samples.count;

    profile_free(kept);
    return any;
}

/* Names the first filter that matches nothing even alone, which is probably mistyped. */
static void explain_no_match(const struct input *input, const struct selection *selection)
{
    ARRAY_EACH (pattern, selection->focus)
        if (!keeps_anything(&(struct selection){.focus = {pattern, 1}}, input->profile)) {
            print_warning("%s: no function matches '%s'", input->path, *pattern);
            return;
        }
    ARRAY_EACH (test, selection->labels)
        if (!test->excludes &&
            !keeps_anything(&(struct selection){.labels = {test, 1}}, input->profile)) {
            struct buffer list = {0};

            if (list_labels(input->profile, test->key, &list))
                print_warning("%s: no sample's %s is '%s'; there are %s", input->path, test->key,
                              test->value, buffer_text(&list));
            else
                print_warning("%s: no sample has the label '%s'", input->path, test->key);
            buffer_free(&list);
            return;
        }
    print_warning("%s: no sample passes all the filters", input->path);
}

/* A heap that was not seen must not read as an empty one. */
static void mention_unmeasured(const struct input *input)
{
    const char *note = origin_note(input->profile, ORIGIN_UNMEASURED, 0);

    if (note && !input->profile->samples.count)
        quit("%s: not recorded: the run %s", input->path, note);
    if (note)
        print_warning("%s is incomplete: the run %s", input->path, note);
}

/* Whoever asks for a thread or a function by name gets it, idle or not. */
static void put_idle_aside(const struct input_options *options, struct input *input)
{
    bool is_wanted = options->with_idle || options->selection.focus.count;

    ARRAY_EACH (test, options->selection.labels)
        is_wanted |=
            !test->excludes && strcmp(test->key, "state") != 0 && strcmp(test->key, "phase") != 0;

    struct profile *busy = is_wanted ? NULL : profile_without_idle(input->profile);

    if (!busy)
        return;
    input->idle = profile_total(input->profile, input->column) - profile_total(busy, input->column);
    profile_free(input->profile);
    input->profile = busy;
}

static void load(const char *argument, const struct input_options *options, bool for_showing,
                 struct input *input)
{
    const bool in_run = is_folder(argument);

    *input = (struct input){0};
    input->path = in_run ? file_in_run(argument, options->kind) : xstrdup(argument);
    read_file(input, options);
    if (options->kind && !in_run && !is_of_kind(input->profile, options->kind))
        quit("--%s chooses within a run's folder, but %s is a file of another kind", options->kind,
             argument);
    if (for_showing)
        mention_unmeasured(input);
    input->column = find_column(
        input, options->type,
        in_run && !options->kind ? "; --wall, --heap and the like choose another profile" : "");
    if (options->type)
        input->profile->default_type = input->profile->types[input->column].type;
    if (for_showing)
        put_idle_aside(options, input);
    input->whole = profile_total(input->profile, input->column);
    input->had_samples = input->profile->samples.count;
    /* Patterns match the names that top shows. */
    if (for_showing || options->selection.focus.count || options->selection.ignore.count)
        profile_name_addresses(input->profile);
    if (!selection_is_everything(&options->selection)) {
        struct profile *selected = selection_apply(&options->selection, input->profile);

        if (!selected->samples.count && input->profile->samples.count)
            explain_no_match(input, &options->selection);
        profile_free(input->profile);
        input->profile = selected;
    }
    input->type = profile_text(input->profile, input->profile->types[input->column].type);
    input->unit = profile_text(input->profile, input->profile->types[input->column].unit);
}

void input_read(const char *argument, const struct input_options *options, struct input *input)
{
    load(argument, options, false, input);
}

void input_open(const char *argument, const struct input_options *options, struct input *input)
{
    load(argument, options, true, input);
}

void input_close(struct input *input)
{
    profile_free(input->profile);
    free(input->path);
}

const char *input_title(const struct input *input)
{
    const char *program = input->profile->mappings.count ? module_name(input->profile, 0) : "";
    const char *name = *program ? program : path_last_part(input->path);
    static char title[320];

    snprintf(title, sizeof title, "%.256s%s", name, input->idle ? WITHOUT_IDLE : "");
    return title;
}

const char *input_empty_reason(const struct input *input)
{
    const struct profile *profile = input->profile;

    if (input->whole)
        return "No sample passes the filters.";
    if (text_starts_with(input->type, "inuse_") && profile->samples.count)
        return "Nothing was in use at the end; --type alloc_space shows what was allocated.";
    return "The profile has no samples of this type.";
}

void input_describe(const struct input *input, struct buffer *out)
{
    const struct profile *profile = input->profile;
    const int64_t total = profile_total(profile, input->column);
    const int samples = profile_find_column(profile, "samples");
    char *amount = describe_value(profile, input->column, total);

    text_add_terminal(out, input->path);
    buffer_add_text(out, ": ");
    text_add_terminal(out, amount);
    if (samples >= 0 && (size_t)samples != input->column)
        buffer_printf(out, ", %s", format_samples(profile_total(profile, (size_t)samples)).text);
    if (total != input->whole)
        buffer_printf(out, " (%s of %s)", format_percent((double)total, (double)input->whole).text,
                      format_value(input->whole, input->unit).text);
    buffer_add_byte(out, '\n');
    if (input->idle)
        buffer_printf(out, "Threads that idled are left out, with %s more; --idle shows them.\n",
                      format_value(input->idle, input->unit).text);
    free(amount);
}
