#include "cli/compare/presenting.h"

#include "cli/files/output.h"
#include "cli/messages.h"
#include "report/compare/forms.h"
#include "report/svg/flame.h"

#include <unistd.h>

enum { EXIT_REGRESSED = 1, EXIT_CANNOT_TELL = 3 };

void take_form(enum form *form, enum form chosen)
{
    if (*form != FORM_TEXT && *form != chosen)
        quit("--json and --markdown both go to standard output; choose one");
    *form = chosen;
}

void take_limit(struct comparison *comparison, const char *text)
{
    comparison->has_limit = true;
    if (!parse_percent(text, &comparison->limit))
        quit("--fail-over takes a percentage such as 10%%, and not '%s'", text);
    if (!strchr(text, '%') && comparison->limit > 0 && comparison->limit < 0.01)
        quit("--fail-over %s is ambiguous; write %s%% or %g%%", text, text,
             1e4 * comparison->limit);
}

bool is_page_name(const char *path)
{
    return output_suffix(path, (const char *[]){".html", ".htm", NULL});
}

void print_comparison(const struct comparison *comparison, enum form form, size_t rows)
{
    const struct terminal terminal = terminal_of(STDOUT_FILENO);
    struct buffer out = {0};

    if (form == FORM_TEXT)
        comparison_text(comparison, rows, &terminal, &out);
    else
        (form == FORM_JSON ? comparison_json : comparison_markdown)(comparison, rows, &out);
    write_output("-", &out);
}

void draw_change(const struct comparison *comparison, struct buffer *svg)
{
    const struct diff *diff = &comparison->breakdowns.items[0].diff;
    char *title = xasprintf("%s, before and after", comparison->program);

    flame_graph(diff->after,
                &(struct flame_options){title, diff->after_column, .folded = true, .diff = diff},
                svg);
    free(title);
}

/* With one run a side, "cannot tell" is too common to stop a build for. */
int exit_status_of(const struct comparison *comparison)
{
    if (!comparison->has_limit || comparison->verdict == VERDICT_WITHIN)
        return 0;
    if (comparison->verdict == VERDICT_OVER)
        return EXIT_REGRESSED;
    return knows_variation(comparison) ? EXIT_CANNOT_TELL : 0;
}
