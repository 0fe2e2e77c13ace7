/* The formats that came before pprof's own: stacks of addresses, followed by the process's memory
 * map or, from Go, each by its names. Each reader fills an empty profile. */
#ifndef VIGIL_PROFILE_FORMATS_LEGACY_H
#define VIGIL_PROFILE_FORMATS_LEGACY_H

#include "base/map.h"
#include "profile/formats/formats.h"

bool is_legacy_cpu(const void *bytes, size_t size);
bool legacy_cpu_read(struct profile *profile, const void *bytes, size_t size,
                     struct file_notes *notes, struct error *error);

/* These take the output of plain_text_decode(). Reading spoils it. */
bool is_legacy_heap(const char *text);
bool legacy_heap_read(struct profile *profile, char *text, struct file_notes *notes,
                      struct error *error);
bool is_go_counts(const char *text);
bool go_counts_read(struct profile *profile, char *text, struct file_notes *notes,
                    struct error *error);
bool is_legacy_contention(const char *text);
bool legacy_contention_read(struct profile *profile, char *text, struct file_notes *notes,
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

/* For the readers of text: its lines, and the stack of the sample that is being read. */
struct legacy_text {
    struct legacy_map map;
    char *rest;
    size_t line;
    bool has_map;
    ARRAY(uint32_t) stack;
    ARRAY(struct label) labels;
};

#define LEGACY_LARGEST_FIGURE 0x1p62

void legacy_text_open(struct legacy_text *reader, struct profile *profile, char *text,
                      struct file_notes *notes);
const char *legacy_text_line(struct legacy_text *reader);
/* Reads "@ ADDRESSES", and the lines after it that name them. The frames of an allocator's library
 * are left out, so that its caller is the leaf. */
bool legacy_text_stack(struct legacy_text *reader, const char *at);
void legacy_text_add(struct legacy_text *reader, int64_t *values);
/* Fails if the text was cut short, or unless its last line read `is_valid`. */
bool legacy_text_close(struct legacy_text *reader, bool is_valid, const char *kind,
                       struct error *error);

/* Both pass over spaces first. A number too large to hold reads as INT64_MAX, which the check of
 * the sums then refuses. */
bool legacy_take(const char **at, char mark);
bool legacy_take_number(const char **at, int64_t *number);

#endif
