/* Writes JSON into a buffer as it goes. `key` names a member of an object, and is NULL for an item
 * of an array or the outermost value. At most 63 levels deep.
 *
 *     struct json json = {.out = &buffer, .indented = true};
 *     json_open_object(&json, NULL);
 *     json_integer(&json, "version", 1);
 *     json_close(&json); */
#ifndef VIGIL_BASE_TEXT_JSON_H
#define VIGIL_BASE_TEXT_JSON_H

#include "base/buffer.h"

struct json {
    struct buffer *out;
    bool indented; /* one value a line, and a final newline */
    /* Private. */
    bool after_value;
    int depth;
    uint64_t arrays;
};

void json_open_object(struct json *json, const char *key);
void json_open_array(struct json *json, const char *key);
void json_close(struct json *json);

/* NULL text, and numbers that are not finite, are written as null. */
void json_string(struct json *json, const char *key, const char *text);
void json_integer(struct json *json, const char *key, int64_t value);
void json_number(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
/* Null for "". */
void json_known(struct json *json, const char *key, const char *text);
/* An array, which ends early at a NULL. */
void json_strings(struct json *json, const char *key, const char *const *texts, size_t count);

#endif
