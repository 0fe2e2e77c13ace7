#include "report/compare/wording.h"

#include "base/buffer.h"

#include <math.h>
#include <stdio.h>

enum { MOST_RUNS_ADVISED = 1000 };
/* Below this, a calmer machine has little to give. */
#define CALM_SPREAD 0.02

struct amount format_change(double fraction)
{
    struct amount amount = {"0%"};

    if (isinf(fraction))
        snprintf(amount.text, sizeof amount.text, "from 0");
    else if (fraction != 0)
        snprintf(amount.text, sizeof amount.text, "%+.*f%%", fabs(fraction) < 0.9995,
                 100 * fraction);
    return amount;
}

struct amount format_growth(int64_t growth, const char *unit)
{
    struct amount amount;

    snprintf(amount.text, sizeof amount.text, "%s%s", growth > 0 ? "+" : "",
             format_value(growth, unit).text);
    return amount;
}

struct amount format_interval(const struct interval *interval)
{
    struct amount amount = {"unknown"};

    if (interval->low == interval->high)
        snprintf(amount.text, sizeof amount.text, "%s", isinf(interval->low) ? "" : "exact");
    else if (isfinite(interval->high))
        snprintf(amount.text, sizeof amount.text, "%s to %s", format_change(interval->low).text,
                 format_change(interval->high).text);
    else if (interval->low > -1 && isfinite(interval->change))
        snprintf(amount.text, sizeof amount.text, "%s or more", format_change(interval->low).text);
    return amount;
}

const char *verdict_word(enum verdict verdict)
{
    return verdict == VERDICT_OVER ? "FAIL" : verdict == VERDICT_WITHIN ? "OK" : "cannot tell";
}

static char *describe_changes(const struct comparison *comparison)
{
    struct buffer text = {0};

    ARRAY_EACH (measure, comparison->measures)
        if (measure->is_real)
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "", measure->name,
                          format_change(measure->interval.change).text);
    if (!text.size)
        buffer_printf(&text, "no total changed by more than %s", describe_noise(comparison));
    return buffer_text(&text);
}

char *describe_outcome(const struct comparison *comparison)
{
    const struct measure *measure = &comparison->measures.items[comparison->judged];
    const char *name = measure->name;
    const char *claim = comparison->verdict == VERDICT_OVER     ? "grew"
                        : comparison->verdict == VERDICT_WITHIN ? "did not grow"
                                                                : "may or may not have grown";

    if (!comparison->has_limit)
        return describe_changes(comparison);
    if (knows_variation(comparison) && measure->is_real && measure->interval.high < 0)
        return xasprintf("%s fell (%s; interval %s)", name,
                         format_change(measure->interval.change).text,
                         format_interval(&measure->interval).text);
    if (!knows_variation(comparison) && comparison->verdict != VERDICT_CANNOT_TELL)
        return xasprintf("%s %s by more than %g%%", name, claim, 100 * comparison->limit);
    if (measure->interval.low == measure->interval.high)
        return xasprintf("%s %s by more than %g%% (%s)", name, claim, 100 * comparison->limit,
                         format_change(measure->interval.change).text);
    return xasprintf("%s %s by more than %g%% (%s; %s %s)", name, claim, 100 * comparison->limit,
                     format_change(measure->interval.change).text,
                     knows_variation(comparison) ? "interval" : "sampling alone allows",
                     format_interval(&measure->interval).text);
}

char *describe_remedy(const struct comparison *comparison)
{
    const struct measure *measure = &comparison->measures.items[comparison->judged];
    struct buffer text = {0};

    if (!comparison->has_limit || comparison->verdict != VERDICT_CANNOT_TELL)
        return NULL;
    if (!knows_variation(comparison) &&
        comparison->breakdowns.items[0].diff.evidence[NEW_SIDE].has_garbage)
        return xstrdup("It includes garbage, which varies from run to run. `vigil compare` or --vs "
                       "measures by how much.");
    if (!knows_variation(comparison))
        return xasprintf("A longer run or a %s would give more samples.",
                         comparison->breakdowns.items[0].diff.evidence[NEW_SIDE].is_clock
                             ? "higher --hz"
                             : "lower --heap-rate");

    const double needed = tally_runs_needed(&measure->tally, comparison->limit);
    const double spread = tally_spread(&measure->tally);

    if (needed > MOST_RUNS_ADVISED)
        buffer_add_text(&text, "The change seems too near the limit for more runs to settle it.");
    else if (comparison->ran_commands)
        buffer_printf(&text, "About %.0f pairs would probably settle it: --runs %.0f.", needed,
                      needed);
    else
        buffer_printf(&text, "About %.0f runs a side would probably settle it.", needed);
    if (spread > CALM_SPREAD)
        buffer_printf(&text, " Runs vary by %s; a steadier job or a calmer machine needs fewer.",
                      format_percent(spread, 1).text);
    if (measure->interval.high < 1)
        buffer_printf(&text, " A limit of %.0f%% would have passed.",
                      ceil(100 * measure->interval.high));
    return buffer_text(&text);
}

char *describe_basis(const struct comparison *comparison)
{
    static const char *const stops[] = {[STOP_NOT_YET] = "",
                                        [STOP_AS_ASKED] = "",
                                        [STOP_WHEN_CLEAR] = ", until the answer was clear",
                                        [STOP_AT_MOST_PAIRS] = ", the most without --runs",
                                        [STOP_AT_TIME] = ", until the time was up",
                                        [STOP_INTERRUPTED] = ", until interrupted"};

    if (!knows_variation(comparison))
        return xstrdup("With one run a side, the variation between runs is unknown; `vigil "
                       "compare` measures it.");
    if (comparison->ran_commands)
        return xasprintf("Means of %zu pairs of runs%s.", comparison->runs[OLD_SIDE],
                         stops[comparison->stop]);
    return xasprintf("Means of %zu old and %zu new runs, which vary by %s.",
                     comparison->runs[OLD_SIDE], comparison->runs[NEW_SIDE],
                     format_percent(tally_spread(&comparison->measures.items[0].tally), 1).text);
}

const char *describe_noise(const struct comparison *comparison)
{
    return knows_variation(comparison) ? "what chance could give" : "sampling noise";
}
