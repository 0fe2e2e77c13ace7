/* The one model that every reader, writer and report meets. It is pprof's, with indexes for ids.
 *
 * Read the tables directly, but add to them only through the functions below, which return the
 * index of an equal entry if there is one. Entry 0 of the strings is "". Every string is valid
 * UTF-8: other bytes are replaced on the way in. */
#ifndef VIGIL_PROFILE_PROFILE_H
#define VIGIL_PROFILE_PROFILE_H

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

enum { PROFILE_MAX_TYPES = 8 };
#define PROFILE_NO_MAPPING UINT32_MAX

typedef uint32_t string_id;

struct value_type {
    string_id type, unit;
};

struct mapping {
    uint64_t start, limit, offset;
    string_id file, build_id;
};

struct function {
    string_id name, system_name, file;
    uint32_t start_line;
};

struct line {
    uint32_t function, line;
};

struct location {
    uint64_t address;
    uint32_t mapping;
    uint32_t line_count;
    const struct line *lines; /* innermost inlined function first */
};

/* A label has text, or else a number with a unit. */
struct label {
    string_id key, text, unit;
    int64_t number;
};

struct sample {
    const uint32_t *stack; /* locations, leaf first */
    const struct label *labels;
    int64_t *values; /* one for each type */
    uint32_t depth, label_count;
};

struct profile {
    struct value_type types[PROFILE_MAX_TYPES], period_type;
    size_t type_count;
    string_id default_type; /* 0 means the last */
    int64_t period, time, duration;
    ARRAY(string_id) comments;
    ARRAY(struct mapping) mappings; /* the executable first */
    ARRAY(struct function) functions;
    ARRAY(struct location) locations;
    ARRAY(struct sample) samples;
    struct profile_index *index; /* private */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

string_id profile_string(struct profile *profile, const char *text);
const char *profile_text(const struct profile *profile, string_id id);

/* Types come before the first sample. */
void profile_add_type(struct profile *profile, const char *type, const char *unit);
uint32_t profile_add_mapping(struct profile *profile, const struct mapping *mapping);
uint32_t profile_add_function(struct profile *profile, const struct function *function);
/* Copies the lines. */
uint32_t profile_add_location(struct profile *profile, const struct location *location);
/* A location that is only a name, such as "[kernel]". */
uint32_t profile_add_named_location(struct profile *profile, const char *name);
/* Copies the sample, or adds its values to the one with the same stack and labels. */
uint32_t profile_add_sample(struct profile *profile, const struct sample *sample);

/* The column of the default sample type. */
size_t profile_default_column(const struct profile *profile);
int64_t profile_total(const struct profile *profile, size_t column);
/* The sample's label with this key, or NULL. */
const struct label *sample_label(const struct profile *profile, const struct sample *sample,
                                 const char *key);

/* As profile_string(), for bytes that need not end in a NUL. */
string_id profile_string_sized(struct profile *profile, const char *bytes, size_t size);
/* 0 if the profile lacks it. */
string_id profile_find_string(const struct profile *profile, const char *text);
size_t profile_string_count(const struct profile *profile);
/* The column of the sample type with this name, or -1. */
int profile_find_column(const struct profile *profile, const char *type);
/* Gives a location the lines that it lacked. Copies them. */
void profile_set_lines(struct profile *profile, uint32_t location, const struct line *lines,
                       uint32_t count);
/* Gives each sample with an empty stack one frame, "[no stack]", so that reports show it. */
void profile_name_empty_stacks(struct profile *profile);
/* Whether the magnitudes in each column sum to less than 2^62. Sums over a profile for which this
 * holds cannot overflow, so readers and merges refuse any other. */
bool profile_sums_fit(const struct profile *profile);

/* A function in a stack. Reports tell functions apart by name, as people do. */
struct frame {
    string_id name, file;
    uint32_t line, location;
    bool inlined; /* into the next frame */
};

typedef ARRAY(struct frame) frame_list;

/* Replaces `frames` with the sample's, leaf first. A location without lines has none. */
void sample_frames(const struct profile *profile, const struct sample *sample, frame_list *frames);

/* Whether a frame is one of Vigil's admissions, such as [kernel], [unsampled] or [lost]. */
bool is_admission(const char *name);

#endif
