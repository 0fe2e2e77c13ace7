/* A name from another build is worse than none, so a binary must prove itself: by its build id
 * where the profile has one, and otherwise by having the inode that was mapped and being older than
 * the profile. The age matters because a linker's new file often gets the inode of the old one. */
#include "cli/files/symbolize.h"

#include "base/clock.h"
#include "base/text/demangle.h"
#include "cli/messages.h"
#include "profile/regroup.h"
#include "symbols/address_space.h"
#include "symbols/names.h"

#include <errno.h>
#include <sys/stat.h>

enum { MOST_LISTED = 3 };

enum binary_state { UNTRIED, MAPPED, NO_FILE, MISSING, OTHER_BUILD, UNPROVEN, STATES };

struct symbolizer {
    struct profile *profile;
    struct file_notes *notes;
    int64_t written_at;
    const char *binary;
    struct address_space *space;
    enum binary_state *states; /* by mapping */
};

static void parse_build_id(const char *hex, struct code_mapping *code)
{
    const size_t digits = strlen(hex);

    if (digits % 2 || digits / 2 > BUILD_ID_MAX || strspn(hex, "0123456789abcdefABCDEF") != digits)
        return;
    for (; *hex; hex += 2)
        code->build_id[code->build_id_size++] =
            (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
}

static enum binary_state map_binary(struct symbolizer *s, uint32_t index)
{
    static struct module_set *modules; /* shared, so that a merge reads each binary once */
    const struct mapping *mapping = &s->profile->mappings.items[index];
    const bool vouched = s->binary && mapping->file == s->profile->mappings.items[0].file;
    struct code_mapping code = {0, mapping->start, mapping->limit, mapping->offset,
                                vouched ? s->binary : profile_text(s->profile, mapping->file)};
    struct stat info;

    parse_build_id(profile_text(s->profile, mapping->build_id), &code);
    if (!*code.path || *code.path == '[')
        return NO_FILE;
    if (stat(code.path, &info) != 0 || !S_ISREG(info.st_mode))
        return MISSING;
    if (!vouched && !code.build_id_size) {
        code.inode = *ARRAY_AT(s->notes->inodes, index);
        if (!code.inode)
            return UNPROVEN;
        if (nanoseconds_of(info.st_mtim) > s->written_at)
            return OTHER_BUILD;
    }

    char *absolute = realpath(code.path, NULL);

    if (!absolute)
        return MISSING;
    if (!modules)
        modules = module_set_new();
    if (!s->space)
        s->space = address_space_new(modules);
    code.path = absolute;
    address_space_map(s->space, &code);
    free(absolute);
    return MAPPED;
}

static enum binary_state name_location(struct symbolizer *s, uint32_t index)
{
    struct profile *profile = s->profile;
    const struct location *location = &profile->locations.items[index];
    struct mapping *mapping = &profile->mappings.items[location->mapping];
    struct line lines[NAMES_MAX_INLINED];
    struct names names;
    uint64_t address;

    if (location->address < mapping->start || location->address >= mapping->limit)
        return MAPPED;

    struct module *module = address_space_find(s->space, location->address, &address);

    if (!module)
        return OTHER_BUILD;
    module_names(module, address, &names);
    if (names.quality == NAMES_UNREADABLE)
        return OTHER_BUILD;
    for (size_t i = 0; i < names.count; i++) {
        const struct source_frame *frame = &names.frames[i];
        const struct function function = {profile_string(profile, frame->function),
                                          profile_string(profile, frame->system_name),
                                          profile_string(profile, frame->file), frame->start_line};

        lines[i] = (struct line){profile_add_function(profile, &function), frame->line};
    }
    profile_set_lines(profile, index, lines, (uint32_t)names.count);
    if (!mapping->build_id)
        mapping->build_id = profile_string(profile, module_identity(module)->build_id);
    return MAPPED;
}

static void explain(const struct symbolizer *s)
{
    static const char *const reasons[STATES] = {
        [MISSING] = "not found here",
        [OTHER_BUILD] = "the file here is not the one that ran",
        [UNPROVEN] = "nothing shows that the file here is the one that ran",
    };

    for (enum binary_state state = MISSING; state < STATES; state++) {
        struct buffer list = {0};
        size_t count = 0;

        for (uint32_t i = 0; i < s->profile->mappings.count; i++)
            if (s->states[i] == state && count++ < MOST_LISTED)
                buffer_printf(&list, "%s%s", count > 1 ? ", " : "", module_name(s->profile, i));
        if (count > MOST_LISTED)
            buffer_printf(&list, " and %zu more", count - MOST_LISTED);
        if (count)
            notes_warn(s->notes, "no names for %s: %s%s", buffer_text(&list), reasons[state],
                       s->states[0] == state ? "; give the same build with --binary FILE" : "");
        buffer_free(&list);
    }
}

static void demangle_functions(struct profile *profile)
{
    struct arena arena = {0};

    ARRAY_EACH (function, profile->functions) {
        const char *name = profile_text(profile, function->name);

        if (!is_mangled(name))
            continue;
        if (!function->system_name)
            function->system_name = function->name;
        function->name = profile_string(profile, demangle(name, &arena));
    }
    arena_free(&arena);
}

void symbolize(struct profile *profile, int64_t written_at, const char *binary,
               struct file_notes *notes)
{
    struct symbolizer s = {profile, notes, written_at, binary};
    struct stat info;

    if (binary && stat(binary, &info) != 0)
        quit("cannot read the --binary %s: %s", binary, strerror(errno));
    demangle_functions(profile);
    if (!profile->mappings.count)
        return;
    s.states = xcalloc(profile->mappings.count, sizeof *s.states);
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];

        if (location->line_count || location->mapping == PROFILE_NO_MAPPING)
            continue;

        enum binary_state *state = &s.states[location->mapping];

        if (*state == UNTRIED)
            *state = map_binary(&s, location->mapping);
        if (*state == MAPPED)
            *state = name_location(&s, i);
    }
    explain(&s);
    address_space_free(s.space);
    free(s.states);
}
