/* A comparison for programs; docs/comparing.md lists the keys. */
#include "report/compare/forms.h"

#include "base/text/json.h"
#include "report/compare/wording.h"

#include <math.h>

enum { JSON_VERSION = 1 };

static void add_change(struct json *json, const char *key, const struct change *change)
{
    json_open_object(json, key);
    json_integer(json, "before", change->before);
    json_integer(json, "after", change->after);
    json_integer(json, "change", change->after - change->before);
    json_number(json, "noise", round(change->noise));
    json_bool(json, "real", change_is_real(change));
    json_close(json);
}

static void add_row(struct json *json, const struct diff_row *row)
{
    json_string(json, "name", row->name);
    add_change(json, "own", &row->own);
    add_change(json, "self", &row->self);
    add_change(json, "total", &row->total);
}

static void add_interval(struct json *json, const struct interval *interval)
{
    json_open_object(json, "relative");
    json_number(json, "change", interval->change);
    json_number(json, "low", interval->low);
    json_number(json, "high", interval->high);
    json_close(json);
}

static void add_verdict(struct json *json, const struct comparison *comparison)
{
    static const char *const keys[] = {[VERDICT_WITHIN] = "within",
                                       [VERDICT_OVER] = "over",
                                       [VERDICT_CANNOT_TELL] = "cannot tell"};
    char *remedy = describe_remedy(comparison);

    json_string(json, "verdict", keys[comparison->verdict]);
    json_bool(json, "regressed", comparison->verdict == VERDICT_OVER);
    json_number(json, "limit", comparison->limit);
    json_string(json, "judged", comparison->measures.items[comparison->judged].key);
    if (remedy)
        json_string(json, "remedy", remedy);
    free(remedy);
}

static void add_profiles(struct json *json, const struct comparison *comparison, size_t rows)
{
    const struct measure *measure = &comparison->measures.items[0];
    const struct diff *diff = &comparison->breakdowns.items[0].diff;

    json_string(json, "type", measure->key);
    json_string(json, "unit", diff->unit);
    add_change(json, "total", &diff->total);
    add_interval(json, &measure->interval);
    json_open_array(json, "rows");
    for (size_t i = 0; i < MIN(diff->rows.count, rows); i++) {
        json_open_object(json, NULL);
        add_row(json, &diff->rows.items[i]);
        json_close(json);
    }
    json_close(json);
}

static void add_measure(struct json *json, const struct measure *measure)
{
    json_open_object(json, measure->key);
    json_string(json, "unit", measure->unit);
    if (measure->missing) {
        json_string(json, "missing", measure->missing);
    } else {
        json_number(json, "before", measure->tally.mean[OLD_SIDE]);
        json_number(json, "after", measure->tally.mean[NEW_SIDE]);
        add_interval(json, &measure->interval);
        json_bool(json, "real", measure->is_real);
        json_number(json, "spread", tally_spread(&measure->tally));
    }
    json_close(json);
}

static void add_commands(struct json *json, const struct comparison *comparison)
{
    static const char *const stops[] = {[STOP_AS_ASKED] = "runs",
                                        [STOP_WHEN_CLEAR] = "clear",
                                        [STOP_AT_MOST_PAIRS] = "most pairs",
                                        [STOP_AT_TIME] = "time",
                                        [STOP_INTERRUPTED] = "interrupted"};

    json_string(json, "old", comparison->sides[OLD_SIDE]);
    json_string(json, "new", comparison->sides[NEW_SIDE]);
    json_string(json, "stopped", stops[comparison->stop]);
    json_string(json, "folder", comparison->folder);
    json_open_object(json, "measures");
    ARRAY_EACH (measure, comparison->measures)
        add_measure(json, measure);
    json_close(json);
    json_open_object(json, "causes");
    ARRAY_EACH (breakdown, comparison->breakdowns) {
        json_open_array(json, breakdown->key);
        ARRAY_EACH (cause, breakdown->causes) {
            json_open_object(json, NULL);
            add_row(json, cause->row);
            json_string(json, "under", cause->under);
            json_string(json, "inside", cause->inside);
            json_close(json);
        }
        json_close(json);
    }
    json_close(json);
}

void comparison_json(const struct comparison *comparison, size_t rows, struct buffer *out)
{
    struct json json = {out, true};

    json_open_object(&json, NULL);
    json_integer(&json, "version", JSON_VERSION);
    if (comparison->has_limit)
        add_verdict(&json, comparison);
    if (comparison->doubt)
        json_string(&json, "incomparable", comparison->doubt);
    json_open_object(&json, "runs");
    json_integer(&json, "old", (int64_t)comparison->runs[OLD_SIDE]);
    json_integer(&json, "new", (int64_t)comparison->runs[NEW_SIDE]);
    json_close(&json);
    if (comparison->ran_commands)
        add_commands(&json, comparison);
    else
        add_profiles(&json, comparison, rows);
    json_close(&json);
}
