#include "report/page/page.h"

#include "base/text/escape.h"
#include "profile/formats/gzip.h"
#include "report/page/parts.h"
#include "report/text/job_summary.h"
#include "runtime/runtime.h"

/* At about two bytes each, these fit in a page of 10 MB. */
enum { MOST_NODES = 3000000 };

/* A profile is known by its last sample type, so the page shows a new kind as it is. */
static void describe_profile(const struct run *run, size_t kind, struct json *json)
{
    const struct profile *profile = run->profiles[kind];
    const char *last_type = profile_text(profile, profile->types[profile->type_count - 1].type);

    json_open_object(json, NULL);
    json_string(json, "id",
                profile_kinds[kind].shape == SHAPE_SNAPSHOTS ? profile_kinds[kind].name
                                                             : last_type);
    json_open_array(json, "units");
    for (size_t column = 0; column < profile->type_count; column++)
        json_string(json, NULL, profile_text(profile, profile->types[column].unit));
    json_close(json);
    json_open_array(json, "estimated");
    for (size_t column = 0; column < HEAP_COLUMNS; column++)
        if (run->variances[kind][column].count)
            json_integer(json, NULL, (int64_t)column);
    json_close(json);
    json_close(json);
}

/* `payload` has the summary so far. */
static void make_payload(const struct run *run, bool with_source, struct buffer *payload)
{
    struct json json = {.out = payload};
    struct page_stacks stacks = {MOST_NODES};
    struct buffer tables = {0};

    buffer_add_byte(payload, '\0');
    json_open_object(&json, NULL);
    json_string(&json, "program", run->facts.program);
    json_string(&json, "version", run->facts.version);
    json_open_array(&json, "taskWords");
    for (size_t i = 0; i < RUNTIME_LIMIT && runtimes[i]; i++)
        if (runtimes[i]->task)
            json_string(&json, NULL, runtimes[i]->task);
    json_close(&json);
    json_open_array(&json, "profiles");
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        if (run->profiles[kind])
            describe_profile(run, kind, &json);
    json_close(&json);
    page_add_stacks(run, &stacks, &tables);
    page_add_timeline(run, &stacks.strings, &json, &tables);
    json_bool(&json, "isPruned", stacks.is_pruned);
    json_integer(&json, "phaseNames", (int64_t)run->phase_groups.count);
    if (with_source)
        page_add_sources(run, &stacks, &json);
    json_open_array(&json, "strings");
    ARRAY_EACH (entry, stacks.strings.entries)
        json_string(&json, NULL, entry->bytes);
    json_close(&json);
    json_close(&json);
    buffer_add_byte(payload, '\0');
    buffer_add(payload, tables.bytes, tables.size);
    buffer_free(&tables);
    page_stacks_free(&stacks);
}

static void add_base64(const struct buffer *in, struct buffer *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *bytes = (const uint8_t *)in->bytes;
    char *to = buffer_reserve(out, (in->size + 2) / 3 * 4);

    for (size_t i = 0; i < in->size; i += 3) {
        const size_t count = MIN(in->size - i, 3);
        uint32_t group = 0;

        for (size_t j = 0; j < 3; j++)
            group = group << 8 | (j < count ? bytes[i + j] : 0);
        for (size_t j = 0; j < 4; j++)
            *to++ = (char)(j <= count ? digits[group >> (18 - 6 * j) & 63] : '=');
    }
    out->size = (size_t)(to - out->bytes);
}

void page_add_up_to_slot(const char **template, struct buffer *out)
{
    const char *slot = strstr(*template, "{{");

    buffer_add(out, *template, (size_t)(slot - *template));
    *template = strstr(slot, "}}") + 2;
}

/* Frees `summary`. */
static void write_page(const struct run *run, struct buffer *summary, bool with_source,
                       struct buffer *out)
{
    const char *template = page_html;
    struct buffer packed = {0};

    make_payload(run, with_source, summary);
    gzip_compress(summary->bytes, summary->size, &packed);
    buffer_free(summary);
    page_add_up_to_slot(&template, out);
    text_add_xml(out, run->facts.program);
    page_add_up_to_slot(&template, out);
    buffer_add_text(out, page_style);
    page_add_up_to_slot(&template, out);
    add_base64(&packed, out);
    page_add_up_to_slot(&template, out);
    buffer_add_text(out, page_script);
    buffer_add_text(out, template);
    buffer_free(&packed);
}

void page_write(const struct findings *findings, bool with_source, struct buffer *out)
{
    struct buffer summary = {0};

    summary_json(findings, &(file_names){0}, &summary);
    write_page(findings->run, &summary, with_source, out);
}

void page_write_job(const struct job *job, bool with_source, struct buffer *out)
{
    struct buffer summary = {0};

    job_summary_json(job, &(file_names){0}, &summary);
    write_page(job->merged, &summary, with_source, out);
}
