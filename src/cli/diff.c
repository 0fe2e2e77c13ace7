/* vigil diff: the table of changes, their flame graph, and the gate for CI. */
#include "analysis/compare/comparable.h"
#include "base/file.h"
#include "cli/compare/presenting.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "profile/load/run.h"
#include "profile/origin.h"
#include "report/compare/forms.h"
#include "report/svg/picture.h"

enum { USUAL_ROWS = 25 };

struct request {
    struct input_options options;
    ARRAY(const char *) paths[SIDES];
    size_t rows; /* the most to show */
    bool by_total, with_system, no_source;
    enum form form;
    const char *picture; /* NULL if not asked for */

    ARRAY(struct input) inputs[SIDES];
    struct comparison comparison;
};

/* The profiles of Vigil 0.1 do not say how their run ended, but the recording beside them does. */
static void recover_origin(struct input *input)
{
    char *path =
        xasprintf("%.*srecording", (int)(path_last_part(input->path) - input->path), input->path);
    struct run *run =
        !origin_is_known(input->profile) && is_folder(path) ? run_load(path, NULL) : NULL;

    for (size_t kind = 0; run && kind < RUN_PROFILE_LIMIT; kind++) {
        const struct profile *twin = run->profiles[kind];

        if (twin && twin->time == input->profile->time &&
            twin->duration == input->profile->duration &&
            profile_find_column(twin, input->type) >= 0)
            origin_copy_notes(input->profile, twin);
    }
    run_free(run);
    free(path);
}

static struct diff_side side_of(const struct input *input)
{
    return (struct diff_side){input->profile, input->column, input->whole, input->had_samples};
}

static void open_inputs(struct request *request)
{
    for (enum side side = 0; side < SIDES; side++) {
        ARRAY_EACH (path, request->paths[side]) {
            struct input *input =
                ARRAY_AT(request->inputs[side], path - request->paths[side].items);
            const struct input *first = request->inputs[OLD_SIDE].items;

            request->options.with_idle = true; /* A thread may idle on one side only. */
            input_open(*path, &request->options, input);
            recover_origin(input);
            if (strcmp(first->type, input->type) != 0)
                quit("%s measures %s and %s measures %s; compare one kind, which --heap or the "
                     "like chooses in a folder, and --type in a file",
                     first->path, first->type, input->path, input->type);
        }
        request->comparison.runs[side] = request->inputs[side].count;
    }
}

/* A run that counts twice would make its side seem steadier than it is. */
static bool is_listed_once(const struct input *input, const struct input *first,
                           struct error *error)
{
    for (const struct input *other = first; other < input; other++)
        if (input->profile->time ? input->profile->time == other->profile->time
                                 : strcmp(input->path, other->path) == 0)
            return FAIL(error, "%s and %s are the same run; give each once", other->path,
                        input->path);
    return true;
}

static bool are_comparable(const struct request *request, struct error *error)
{
    const struct input *first = request->inputs[OLD_SIDE].items;

    for (enum side side = 0; side < SIDES; side++)
        ARRAY_EACH (input, request->inputs[side])
            if (!runs_are_comparable((struct diff_side[]){side_of(first), side_of(input)},
                                     (const char *[]){first->path, input->path}, error) ||
                !is_listed_once(input, request->inputs[side].items, error))
                return false;
    return true;
}

static char *describe_side(const struct request *request, enum side side)
{
    const struct input *first = request->inputs[side].items;
    const struct diff *diff = &request->comparison.breakdowns.items[0].diff;
    const size_t count = request->inputs[side].count;
    struct buffer line = {0};

    if (count == 1) {
        input_describe(first, &line);
        line.size--;
        return buffer_text(&line);
    }

    char *amount = side == OLD_SIDE
                       ? describe_value(diff->before, diff->before_column, diff->total.before)
                       : describe_value(diff->after, diff->after_column, diff->total.after);

    buffer_printf(&line, "%s and %zu more: %s a run", first->path, count - 1, amount);
    free(amount);
    return buffer_text(&line);
}

/* The types of other tools' files could be any text, and are not named. */
static const char *name_of_type(const char *type)
{
    return sample_type_title(type) ?: "the total";
}

static void compare(struct request *request)
{
    struct comparison *comparison = &request->comparison;
    const struct input *old = request->inputs[OLD_SIDE].items;
    const struct input *new = request->inputs[NEW_SIDE].items;
    struct breakdown *breakdown = ARRAY_AT(comparison->breakdowns, 0);
    struct measure *measure = ARRAY_AT(comparison->measures, 0);
    run_profiles runs[SIDES] = {0};
    struct error error;

    for (enum side side = 0; side < SIDES; side++)
        ARRAY_EACH (input, request->inputs[side])
            ARRAY_PUSH(runs[side], side_of(input));
    comparison->error = WHOLE_ERROR;
    *breakdown = (struct breakdown){new->type, name_of_type(new->type)};
    *measure = (struct measure){new->type, breakdown->name};
    if (!breakdown_make(comparison, runs, breakdown, &measure->tally, &error))
        quit("cannot compare %s with %s: %s", old->path, new->path, error.text);
    if (!are_comparable(request, &error) ||
        !selections_are_comparable(runs, &breakdown->diff, &request->options.selection, &error)) {
        if (comparison->has_limit)
            quit("cannot compare: %s", error.text);
        print_warning("%s", error.text);
        comparison->doubt = xstrdup(error.text);
    }
    measure->unit = breakdown->diff.unit;
    comparison_judge(comparison);
    if (request->with_system)
        diff_include_system(&breakdown->diff);
    diff_sort(&breakdown->diff, request->by_total);
    breakdown_explain(breakdown, measure->is_real);
    comparison->program = *breakdown->diff.program ? breakdown->diff.program : input_title(new);
    for (enum side side = 0; side < SIDES; side++) {
        comparison->sides[side] = describe_side(request, side);
        ARRAY_FREE(runs[side]);
    }
}

/* getopt moves operands behind the options, and so forgets which of them came before --vs. */
static size_t count_before_vs(char *const *words, const char *vs, char *const *operands)
{
    size_t count = 0;

    for (; *words != vs; words++)
        count += *words == operands[count];
    return count;
}

static const struct option_row own_options[] = {
    {'v', "vs", NULL, "the profiles after this are the new runs"},
    {'f', "fail-over", "PERCENT",
     "exit 1 if the total grew by more than this, and by more than noise"},
    {'o', "output", "FILE", "also write the change as a page (.html) or a flame graph (.svg)",
     .is_short = true},
    {'S', "no-source", NULL, "leave source text out of the page"},
    {'n', "rows", "N", "how many rows (default 25; 0 shows all)", .is_short = true},
    {'s', "sort", "own|self|total", "which change gives the order (default own)"},
    {'y', "system", NULL, "treat system code as any other, and not as its caller's own"},
    {'j', "json", NULL, "every row, with exact values"},
    {'m', "markdown", NULL, "the result for a pull request"},
    {0},
};

static void take_order(struct request *request, const char *order)
{
    request->by_total = strcmp(order, "total") == 0;
    request->with_system |= strcmp(order, "self") == 0;
}

static void read_arguments(int argc, char **argv, struct request *request)
{
    const size_t size = (size_t)argc * sizeof *argv;
    char **words = (char **)memcpy(xmalloc(size), (void *)argv, size);
    const char *vs = NULL;

    for (int code;
         (code = input_next_option(&diff_command, argc, argv, &request->options)) != -1;) {
        if (code == 'n')
            request->rows = rows_argument();
        else if (code == 's')
            take_order(request, sort_argument());
        else if (code == 'y')
            request->with_system = true;
        else if (code == 'o')
            request->picture = optarg;
        else if (code == 'S')
            request->no_source = true;
        else if (code == 'j' || code == 'm')
            take_form(&request->form, code == 'j' ? FORM_JSON : FORM_MARKDOWN);
        else if (code == 'f')
            take_limit(&request->comparison, optarg);
        else if (vs)
            quit("--vs stands once, between the old profiles and the new");
        else
            vs = argv[optind - 1];
    }

    const size_t count = (size_t)(argc - optind);
    const size_t olds = vs ? count_before_vs(words, vs, argv + optind) : 1;

    free((void *)words);
    if (vs ? !olds || olds == count : count != SIDES)
        quit("diff takes two profiles, as in `vigil diff OLD NEW`, or several runs a side, as in "
             "`vigil diff OLD... --vs NEW...`");
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(request->paths[i >= olds], argv[(size_t)optind + i]);
    if (!request->rows)
        request->rows = request->form == FORM_JSON ? SIZE_MAX : USUAL_ROWS;
}

static int run_diff(int argc, char **argv)
{
    struct request request = {0};
    struct buffer picture = {0};

    read_arguments(argc, argv, &request);
    open_inputs(&request);
    compare(&request);
    if (request.picture && is_page_name(request.picture)) {
        comparison_page(&request.comparison, !request.no_source, &picture);
        write_output(request.picture, &picture);
    } else if (request.picture) {
        draw_change(&request.comparison, &picture);
        write_picture(request.picture, request.inputs[NEW_SIDE].items, "", &picture);
    }
    if (!request.picture || strcmp(request.picture, "-") != 0)
        print_comparison(&request.comparison, request.form, request.rows);
    return exit_status_of(&request.comparison);
}

const struct command diff_command = {
    "diff",
    run_diff,
    .summary = "compare profiles, or fail a build that got slower",
    .usage = {"[OPTIONS] OLD NEW", "[OPTIONS] OLD... --vs NEW..."},
    .operands = OPERANDS_FILE,
    .about = "Compares PROFILEs function by function, by name, so the program may have been "
             "rebuilt or renamed. Changes that chance could give are marked ~. Only several runs a "
             "side show how much the program varies; `vigil compare` makes them.",
    .options = {{own_options}, INPUT_OPTIONS},
    .notes = "Exits 0, 1 for a regression, 2 for an error or for runs that cannot be compared, or "
             "3 if several runs a side cannot tell.",
    .examples = {"vigil diff before after -o change.html",
                 "vigil diff --fail-over 10% main/*.pprof --vs branch/*.pprof",
                 "vigil diff --fail-over 5% --peak --focus load_index before after"},
};
