/* The phases of a run, and their groups by Go benchmark name. */
#include "profile/load/loader.h"

#include "base/text/escape.h"

#include <locale.h>
#include <wctype.h>

/* Unicode's White_Space, as Go has it. */
static bool is_space(uint32_t c)
{
    return (c >= '\t' && c <= '\r') || c == ' ' || c == 0x85 || c == 0xa0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x2029 || c == 0x202f ||
           c == 0x205f || c == 0x3000;
}

static uint32_t to_upper(uint32_t c)
{
    static locale_t unicode;

    if (c < 0x80)
        return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
    unicode = unicode ? unicode : newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return unicode ? towupper_l(c, unicode) : c;
}

static void add_benchmark_name(struct buffer *out, const char *name)
{
    const char *end = name + strlen(name);
    bool begins_word = true;

    buffer_add_text(out, "Benchmark");
    while (name < end) {
        const uint32_t c = utf8_next(&name, end);
        const bool is_control = c < ' ' || (c >= 0x7f && c < 0xa0);

        if (!is_space(c))
            utf8_add(out, is_control ? '_' : begins_word ? to_upper(c) : c);
        begins_word = is_space(c);
    }
}

/* Equal names get the same pointer, by which samples are told apart. */
static struct run_phase name_phase(struct loader *loader, const char *name)
{
    struct run *run = loader->run;
    const uint32_t index = intern_text(&loader->phase_names, name);

    if (index == loader->known_phase_names.count) {
        struct buffer benchmark = {0};

        add_benchmark_name(&benchmark, name);

        const struct run_phase named = {
            run_copy_text(run, name),
            intern_text(&loader->benchmark_names, buffer_text(&benchmark))};

        if (named.group == run->phase_groups.count)
            ARRAY_PUSH(run->phase_groups,
                       (struct phase_group){named.name, run_copy_text(run, benchmark.bytes)});
        ARRAY_PUSH(loader->known_phase_names, named);
        buffer_free(&benchmark);
    }
    return loader->known_phase_names.items[index];
}

static void close_phase(struct loader *loader, const struct phase_record *marker, int64_t time)
{
    struct run *run = loader->run;

    if (!loader->has_open_phase)
        return;

    struct run_phase *phase = &run->phases.items[run->phases.count - 1];
    struct phase_group *group = &run->phase_groups.items[phase->group];

    phase->end = MAX(time, phase->start);
    phase->objects = MAX(marker->objects - loader->open_phase.objects, 0);
    phase->bytes = MAX(marker->bytes - loader->open_phase.bytes, 0);
    phase->live = group->live = marker->live;
    phase->peak = marker->peak;
    group->count++;
    group->peak = MAX(group->peak, phase->peak);
    add_amount(&group->time, phase->end - phase->start);
    add_amount(&group->objects, phase->objects);
    add_amount(&group->bytes, phase->bytes);
    *ARRAY_AT(loader->group_last_ordinals, phase->group) = loader->open_phase.ordinal;
    loader->has_open_phase = false;
}

void phases_note_marker(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    struct phase_record marker = record->phase;

    /* Each segment repeats the marker in force. */
    if (marker.ordinal <= loader->open_phase.ordinal)
        return;
    /* The totals come from the program's memory. */
    if (!is_amount(marker.objects) || !is_amount(marker.bytes) || !is_amount(marker.live) ||
        !is_amount(marker.peak))
        marker = (struct phase_record){marker.ordinal, loader->open_phase.objects,
                                       loader->open_phase.bytes, .name = marker.name};
    close_phase(loader, &marker, record->time);
    loader->open_phase = marker;
    if (!*marker.name)
        return;

    struct run_phase phase = name_phase(loader, marker.name);

    phase.start =
        MAX(record->time, run->phases.count ? run->phases.items[run->phases.count - 1].end : 0);
    ARRAY_PUSH(run->phases, phase);
    map_put(&loader->phase_by_ordinal, (uint64_t)marker.ordinal, run->phases.count);
    loader->has_open_phase = true;
}

ORDER(longest_first, const struct phase_group *, COMPARE((*b)->time, (*a)->time) ?: COMPARE(*a, *b))

void phases_complete(struct loader *loader)
{
    struct run *run = loader->run;
    ARRAY(struct phase_group *) groups = {0};

    close_phase(loader, &loader->open_phase, run->duration);
    ARRAY_EACH (group, run->phase_groups)
        ARRAY_PUSH(groups, group);
    ARRAY_SORT(groups, longest_first);
    for (size_t i = 0; i < groups.count && i < RUN_MAX_PHASE_FILES; i++)
        groups.items[i]->has_files = true;
    ARRAY_FREE(groups);
}

struct run_phase *phase_at(const struct run *run, int64_t time, int64_t *until)
{
    const size_t index = FIRST_BEYOND(run->phases, time);
    struct run_phase *next = index < run->phases.count ? &run->phases.items[index] : NULL;
    const bool is_within = next && next->start <= time;

    *until = !next ? INT64_MAX : is_within ? next->end : next->start;
    return is_within ? next : NULL;
}

void phases_sum_cpu(struct run *run)
{
    ARRAY_EACH (phase, run->phases)
        run->phase_groups.items[phase->group].cpu += phase->cpu;
}

void run_map_phase_labels(const struct run *run, const struct profile *profile, struct map *groups)
{
    for (size_t i = 0; profile && i < run->phases.count; i++)
        map_put(groups, profile_find_string(profile, run->phases.items[i].name),
                run->phases.items[i].group + 1);
}
