/* The files of gperftools and jemalloc: stacks of addresses, followed by the process's memory map.
 * Each reader fills an empty profile, whose locations have no lines. */
#ifndef VIGIL_PROFILE_FORMATS_LEGACY_H
#define VIGIL_PROFILE_FORMATS_LEGACY_H

#include "base/map.h"
#include "profile/formats/formats.h"

bool is_legacy_cpu(const void *bytes, size_t size);
bool legacy_cpu_read(struct profile *profile, const void *bytes, size_t size,
                     struct file_notes *notes, struct error *error);

/* Both take the output of plain_text_decode(). Reading spoils it. */
bool is_legacy_heap(const char *text);
bool legacy_heap_read(struct profile *profile, char *text, struct file_notes *notes,
                      struct error *error);

/* For the readers: turns addresses into locations. */
struct legacy_map {
    struct profile *profile;
    ARRAY(uint32_t) by_start; /* mappings */
    struct map locations;
};

/* Adds the executable mappings of a memory map, whose text it spoils. */
void legacy_map_read(struct legacy_map *map, char *text, struct file_notes *notes);
uint32_t legacy_map_locate(struct legacy_map *map, uint64_t address);
void legacy_map_free(struct legacy_map *map);

#endif
