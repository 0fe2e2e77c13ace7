/* A memory map has the lines of /proc/PID/maps, or brief ones ("START-END: PATH") whose paths may
 * begin with a $name that an earlier "name=value" line defines. */
#include "profile/formats/legacy/legacy.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "profile/code_kind.h"
#include "profile/formats/limits.h"
#include "profile/formats/plain_text.h"

struct entry {
    struct mapping mapping;
    uint64_t inode;
};

static string_id expand(struct profile *profile, const char *path, const char *definition)
{
    const size_t length = definition ? strcspn(definition, "=") : 0;

    if (!length || *path != '$' || strncmp(path + 1, definition, length) != 0)
        return profile_string(profile, path);

    char *whole = xasprintf("%.4096s%s", definition + length + 1, path + 1 + length);
    const string_id id = profile_string(profile, whole);

    free(whole);
    return id;
}

static bool read_entry(struct profile *profile, const char *line, const char *definition,
                       struct entry *entry)
{
    struct mapping *mapping = &entry->mapping;
    char *at;

    *entry = (struct entry){.mapping.start = strtoull(line, &at, 16)};
    if (at == line || *at != '-')
        return false;
    mapping->limit = strtoull(at + 1, &at, 16);
    if (*at == ':') {
        at++;
    } else {
        at += strspn(at, " ");
        if (strcspn(at, " ") != strlen("r-xp") || at[2] != 'x')
            return false;
        mapping->offset = strtoull(at + strlen("r-xp"), &at, 16);
        at += strspn(at, " ");
        entry->inode = strtoull(at + strcspn(at, " "), &at, 10);
    }
    mapping->file = expand(profile, at + strspn(at, " \t"), definition);
    return mapping->start < mapping->limit;
}

static int by_start(const void *left, const void *right, void *context)
{
    const struct mapping *mappings = ((const struct profile *)context)->mappings.items;

    return COMPARE(mappings[*(const uint32_t *)left].start,
                   mappings[*(const uint32_t *)right].start);
}

static void add_entry(struct legacy_map *map, const struct entry *entry, struct file_notes *notes)
{
    const uint32_t id = profile_add_mapping(map->profile, &entry->mapping);

    *ARRAY_AT(notes->inodes, id) = entry->inode;
    *ARRAY_AT(map->by_start, id) = id;
}

void legacy_map_read(struct legacy_map *map, char *text, struct file_notes *notes)
{
    ARRAY(struct entry) entries = {0};
    const char *definition = NULL;
    struct entry entry;

    for (char *line; (line = next_line(&text)) && entries.count < LIMIT_MAPPINGS;) {
        if (!text)
            notes_warn(notes, "its memory map is cut short, so some code cannot be named");
        else if (read_entry(map->profile, line, definition, &entry))
            ARRAY_PUSH(entries, entry);
        else if (line[strcspn(line, "= ")] == '=')
            definition = line;
    }
    ARRAY_EACH (found, entries)
        if (could_be_the_executable(profile_text(map->profile, found->mapping.file))) {
            add_entry(map, found, notes);
            break;
        }
    ARRAY_EACH (found, entries)
        add_entry(map, found, notes);
    if (map->by_start.count)
        qsort_r(map->by_start.items, map->by_start.count, sizeof(uint32_t), by_start, map->profile);
    else
        notes_warn(notes, "it has no memory map, so nothing can be named; it may be cut short");
    ARRAY_FREE(entries);
}

static uint32_t mapping_at(const struct legacy_map *map, uint64_t address)
{
    for (size_t low = 0, high = map->by_start.count; low < high;) {
        const size_t middle = (low + high) / 2;
        const struct mapping *mapping = &map->profile->mappings.items[map->by_start.items[middle]];

        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->limit)
            low = middle + 1;
        else
            return map->by_start.items[middle];
    }
    return PROFILE_NO_MAPPING;
}

uint32_t legacy_map_locate(struct legacy_map *map, uint64_t address)
{
    const uint64_t known = map_get(&map->locations, address);

    if (known)
        return (uint32_t)known - 1;

    const uint32_t location =
        profile_add_location(map->profile, &(struct location){address, mapping_at(map, address)});

    map_put(&map->locations, address, location + 1);
    return location;
}

void legacy_map_free(struct legacy_map *map)
{
    ARRAY_FREE(map->by_start);
    map_free(&map->locations);
}
