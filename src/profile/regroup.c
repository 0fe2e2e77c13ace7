#include "profile/regroup.h"

#include "base/file.h"
#include "profile/copy.h"
#include "profile/selection.h"

#include <inttypes.h>

static struct line line_named(struct profile *profile, struct buffer *name)
{
    const struct function function = {.name = profile_string(profile, buffer_text(name))};

    name->size = 0;
    return (struct line){profile_add_function(profile, &function)};
}

static uint32_t rename_location(struct profile_copier *copier, const struct location *location,
                                frame_namer *namer, void *context, bool keeps_places)
{
    const struct profile *from = copier->from;
    struct line *lines = xcalloc(location->line_count, sizeof *lines);
    struct location renamed = {keeps_places ? location->address : 0, PROFILE_NO_MAPPING,
                               location->line_count, lines};
    struct buffer name = {0};

    if (keeps_places && location->mapping != PROFILE_NO_MAPPING) {
        struct mapping mapping = from->mappings.items[location->mapping];

        mapping.file = copy_string(copier, mapping.file);
        mapping.build_id = copy_string(copier, mapping.build_id);
        renamed.mapping = profile_add_mapping(copier->to, &mapping);
    }
    for (uint32_t i = 0; i < location->line_count; i++, name.size = 0) {
        const struct function *function = &from->functions.items[location->lines[i].function];

        namer(from, location, function, &name, context);
        if (!keeps_places) {
            lines[i] = line_named(copier->to, &name);
            continue;
        }

        const struct function copy = {profile_string(copier->to, buffer_text(&name)), 0,
                                      copy_string(copier, function->file), function->start_line};

        lines[i] = (struct line){profile_add_function(copier->to, &copy), location->lines[i].line};
    }

    const uint32_t index = profile_add_location(copier->to, &renamed);

    buffer_free(&name);
    free(lines);
    return index;
}

struct profile *rename_frames(const struct profile *profile, frame_namer *namer, void *context,
                              bool keeps_places)
{
    struct profile_copier copier = {profile, profile_empty_like(profile)};

    for (size_t i = 0; i < profile->locations.count; i++)
        copier_map_location(
            &copier, (uint32_t)i,
            rename_location(&copier, &profile->locations.items[i], namer, context, keeps_places));
    ARRAY_EACH (sample, profile->samples)
        copy_sample(&copier, &(struct sample){sample->stack, NULL, sample->values, sample->depth});
    copier_free(&copier);
    return copier.to;
}

const char *module_name(const struct profile *profile, uint32_t mapping)
{
    if (mapping == PROFILE_NO_MAPPING)
        return "";
    return path_last_part(profile_text(profile, profile->mappings.items[mapping].file));
}

static void name_module(const struct profile *profile, const struct location *location,
                        const struct function *function, struct buffer *name, void *context)
{
    const char *module = module_name(profile, location->mapping);
    const char *own = profile_text(profile, function->name);

    (void)context;
    buffer_add_text(name, is_admission(own) ? own : *module ? module : "(no module)");
}

static void name_file(const struct profile *profile, const struct location *location,
                      const struct function *function, struct buffer *name, void *context)
{
    if (function->file) {
        buffer_add_text(name, profile_text(profile, function->file));
        return;
    }
    name_module(profile, location, function, name, context);
    if (!is_admission(buffer_text(name)))
        buffer_add_text(name, " (no source)");
}

struct profile *regroup_by_file(const struct profile *profile)
{
    return rename_frames(profile, name_file, NULL, false);
}

struct profile *regroup_by_module(const struct profile *profile)
{
    return rename_frames(profile, name_module, NULL, false);
}

struct profile *regroup_by_label(const struct profile *profile, const char *key)
{
    const char *name_key = strcmp(key, "pid") == 0   ? "process"
                           : strcmp(key, "tid") == 0 ? "thread"
                                                     : NULL;
    struct profile *result = profile_empty_like(profile);
    struct buffer text = {0};
    struct amount scratch;

    ARRAY_EACH (sample, profile->samples) {
        const struct label *label = sample_label(profile, sample, key);
        const struct label *name = name_key ? sample_label(profile, sample, name_key) : NULL;

        text.size = 0;
        buffer_add_text(&text, label  ? label_value(profile, label, &scratch)
                               : name ? ""
                                      : "(none)");
        if (name)
            buffer_printf(&text, "%s%s", label ? " " : "", label_value(profile, name, &scratch));

        const uint32_t location = profile_add_named_location(result, buffer_text(&text));

        profile_add_sample(result, &(struct sample){&location, NULL, sample->values, 1});
    }
    buffer_free(&text);
    return result;
}

void profile_name_addresses(struct profile *profile)
{
    struct buffer name = {0};

    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        const char *module = module_name(profile, location->mapping);

        if (location->line_count)
            continue;
        if (*module) {
            const struct mapping *mapping = &profile->mappings.items[location->mapping];

            buffer_printf(&name, "%s+0x%" PRIx64, module,
                          location->address - mapping->start + mapping->offset);
        } else {
            buffer_printf(&name, "0x%" PRIx64, location->address);
        }

        const struct line line = line_named(profile, &name);

        profile_set_lines(profile, i, &line, 1);
    }
    profile_name_empty_stacks(profile);
    buffer_free(&name);
}
