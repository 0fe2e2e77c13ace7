/* The text is read twice, since each event is a sample type and those come before any sample. */
#include "profile/formats/perf/script.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/code_kind.h"
#include "profile/formats/limits.h"
#include "profile/formats/perf/line.h"

#define KERNEL_START 0xffff800000000000

struct reader {
    struct profile *profile;
    string_id events[PROFILE_MAX_TYPES];
    size_t event_count, skipped, first_skipped;
    bool has_periods;
    double first_time, last_time;
    struct map process_names; /* by pid */
    struct perf_heading heading;
    ARRAY(struct perf_frame) frames;
    ARRAY(struct line) lines;
    ARRAY(uint32_t) stack;
};

typedef void sample_taker(struct reader *reader);

bool is_perf_script(const char *text)
{
    struct perf_heading heading;
    struct perf_frame frame;
    struct span line;

    do
        line = span_next_line(&text);
    while (*text && (!span_length(line) || *line.start == '#'));
    if (!perf_parse_heading(line, &heading))
        return false;

    const bool has_frames = *text == '\t' && perf_parse_frame(span_next_line(&text), &frame);

    return has_frames || (heading.time >= 0 && span_length(heading.event)) ||
           text_starts_with(heading.rest.start, "PERF_RECORD_") ||
           (perf_parse_frame(heading.rest, &frame) && span_length(frame.module));
}

static string_id string_of(struct reader *reader, struct span span)
{
    return profile_string_sized(reader->profile, span.start, (size_t)span_length(span));
}

static string_id event_of(struct reader *reader)
{
    const struct span event = reader->heading.event;

    if (span_is(event, "cpu-clock") || span_is(event, "task-clock"))
        return profile_string(reader->profile, reader->heading.period < 0 ? "cpu-samples" : "cpu");
    return span_length(event) ? string_of(reader, event)
                              : profile_string(reader->profile, "period");
}

/* `event_count` if it has none yet. */
static size_t event_number(struct reader *reader)
{
    const string_id event = event_of(reader);
    size_t number = 0;

    while (number < reader->event_count && reader->events[number] != event)
        number++;
    return number;
}

static uint32_t mapping_of(struct reader *reader, const struct perf_frame *frame)
{
    const string_id file = frame->address >= KERNEL_START
                               ? profile_string(reader->profile, "[kernel.kallsyms]")
                               : string_of(reader, frame->module);

    return file && reader->profile->mappings.count < LIMIT_MAPPINGS
               ? profile_add_mapping(reader->profile, &(struct mapping){.file = file})
               : PROFILE_NO_MAPPING;
}

static void survey_sample(struct reader *reader)
{
    const struct perf_heading *heading = &reader->heading;
    struct profile *profile = reader->profile;

    if (event_number(reader) == reader->event_count && reader->event_count < PROFILE_MAX_TYPES)
        reader->events[reader->event_count++] = event_of(reader);
    reader->has_periods |= heading->period >= 0;
    reader->first_time = reader->first_time ? reader->first_time : heading->time;
    reader->last_time = heading->time;
    ARRAY_EACH (frame, reader->frames)
        if (!profile->mappings.count && frame->address < KERNEL_START &&
            could_be_the_executable(profile_text(profile, string_of(reader, frame->module))))
            mapping_of(reader, frame);
}

/* Without a symbol, an address does not say where its function begins, so a module is one frame. */
static struct line line_of(struct reader *reader, const struct perf_frame *frame)
{
    struct profile *profile = reader->profile;
    struct function function = {string_of(reader, frame->symbol), 0,
                                string_of(reader, frame->file)};

    if (!function.name) {
        const char *module =
            path_last_part(profile_text(profile, string_of(reader, frame->module)));
        char *name = *module ? xasprintf("%s (unnamed code)", module) : xstrdup("[unknown]");

        function.name = profile_string(profile, name);
        free(name);
    }
    return (struct line){profile_add_function(profile, &function), frame->line};
}

static void make_stack(struct reader *reader)
{
    reader->stack.count = 0;
    ARRAY_EACH (frame, reader->frames) {
        ARRAY_PUSH(reader->lines, line_of(reader, frame));
        if (frame->is_inlined && frame + 1 < reader->frames.items + reader->frames.count &&
            frame[1].address == frame->address)
            continue;

        const struct location location = {0, mapping_of(reader, frame),
                                          (uint32_t)reader->lines.count, reader->lines.items};

        ARRAY_PUSH(reader->stack, profile_add_location(reader->profile, &location));
        reader->lines.count = 0;
    }
}

static uint32_t make_labels(struct reader *reader, struct label *labels)
{
    const struct perf_heading *heading = &reader->heading;
    struct profile *profile = reader->profile;
    const string_id command = string_of(reader, heading->command);
    const uint64_t key = (uint64_t)heading->pid + 1;

    labels[0] = (struct label){profile_string(profile, "thread"), command};
    labels[1] = (struct label){profile_string(profile, "tid"), .number = heading->tid};
    if (heading->pid < 0)
        return 2;
    if (heading->pid == heading->tid || !map_get(&reader->process_names, key))
        map_put(&reader->process_names, key, command);
    labels[2] = (struct label){profile_string(profile, "pid"), .number = heading->pid};
    labels[3] = (struct label){profile_string(profile, "process"),
                               (string_id)map_get(&reader->process_names, key)};
    return 4;
}

static void add_sample(struct reader *reader)
{
    const size_t number = event_number(reader);
    int64_t values[PROFILE_MAX_TYPES] = {reader->event_count == 1};
    struct label labels[4];

    if (number == reader->event_count) {
        reader->skipped++;
        return;
    }
    values[reader->profile->type_count - reader->event_count + number] =
        reader->heading.period < 0 ? 1 : reader->heading.period;
    make_stack(reader);
    profile_add_sample(reader->profile, &(struct sample){reader->stack.items, labels, values,
                                                         (uint32_t)reader->stack.count,
                                                         make_labels(reader, labels)});
}

/* A line among the frames is a frame or its source, but only a tab rules out a heading: the command
 * `cc` and its pid read as an address and a symbol. */
static bool each_sample(struct reader *reader, const char *text, sample_taker *take,
                        struct error *error)
{
    bool is_open = false;

    for (size_t number = 1; *text; number++) {
        const bool has_tab = *text == '\t';
        const struct span line = span_next_line(&text);
        struct perf_heading heading;
        struct perf_frame frame;

        if (!span_length(line) || *line.start == '#')
            continue;
        if (!has_tab && perf_parse_heading(line, &heading)) {
            if (is_open)
                take(reader);
            is_open = !text_starts_with(heading.rest.start, "PERF_RECORD_");
            reader->heading = heading;
            reader->frames.count = 0;
            if (perf_parse_frame(heading.rest, &frame) &&
                span_length(frame.symbol) + span_length(frame.module))
                ARRAY_PUSH(reader->frames, frame);
        } else if (perf_parse_frame(line, &frame)) {
            if (reader->frames.count == LIMIT_DEPTH)
                return FAIL(error, "line %zu is over the limit of 65,536 frames", number);
            ARRAY_PUSH(reader->frames, frame);
        } else if (!reader->frames.count ||
                   !perf_parse_source(line, &reader->frames.items[reader->frames.count - 1])) {
            reader->first_skipped = reader->first_skipped ? reader->first_skipped : number;
        }
    }
    if (is_open)
        take(reader);
    return true;
}

/* A count of samples means something only where they are all of one event. */
static void add_types(struct reader *reader, struct file_notes *notes)
{
    struct profile *profile = reader->profile;
    struct buffer names = {0};

    if (reader->event_count == 1)
        profile_add_type(profile, "samples", "count");
    if (reader->event_count == 1 && !reader->has_periods)
        return;
    for (size_t i = 0; i < reader->event_count; i++) {
        const char *name = profile_text(profile, reader->events[i]);
        const bool is_time = strcmp(name, "cpu") == 0;

        profile_add_type(profile, name, is_time ? "nanoseconds" : "count");
        buffer_printf(&names, "%s%.60s", i ? ", " : "", name);
        if (!i || is_time || strcmp(name, "cycles") == 0)
            profile->default_type = reader->events[i];
    }
    if (reader->event_count > 1)
        notes_warn(notes, "it has several events, and --type chooses one: %s", buffer_text(&names));
    buffer_free(&names);
}

bool perf_script_read(struct profile *profile, const char *text, struct file_notes *notes,
                      struct error *error)
{
    struct reader reader = {profile};
    const bool done = each_sample(&reader, text, survey_sample, error) &&
                      (reader.event_count || FAIL(error, "perf recorded no samples"));

    if (done) {
        add_types(&reader, notes);
        each_sample(&reader, text, add_sample, error);
        profile->duration =
            (int64_t)(MIN(MAX(reader.last_time - reader.first_time, 0), 1e9) * SECOND);
    }
    if (reader.first_skipped)
        notes_warn(notes, "skipped what is neither a sample nor a frame, from line %zu",
                   reader.first_skipped);
    if (reader.skipped)
        notes_warn(notes, "skipped %s of events past the first 8",
                   format_samples((int64_t)reader.skipped).text);
    map_free(&reader.process_names);
    ARRAY_FREE(reader.frames);
    ARRAY_FREE(reader.lines);
    ARRAY_FREE(reader.stack);
    return done;
}
