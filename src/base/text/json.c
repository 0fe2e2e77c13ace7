#include "base/text/json.h"

#include "base/text/escape.h"

#include <math.h>
#include <string.h>

static void new_line(const struct json *json)
{
    const size_t indent = 2 * (size_t)json->depth;

    if (!json->indented)
        return;
    buffer_add_byte(json->out, '\n');
    memset(buffer_reserve(json->out, indent), ' ', indent);
    json->out->size += indent;
}

static void begin_value(struct json *json, const char *key)
{
    if (json->after_value)
        buffer_add_byte(json->out, ',');
    if (json->depth)
        new_line(json);
    if (key) {
        text_add_json(json->out, key);
        buffer_add_text(json->out, json->indented ? ": " : ":");
    }
    json->after_value = true;
}

static void open_level(struct json *json, const char *key, bool array)
{
    begin_value(json, key);
    buffer_add_byte(json->out, array ? '[' : '{');
    json->arrays = json->arrays << 1 | array;
    json->depth++;
    json->after_value = false;
}

void json_open_object(struct json *json, const char *key)
{
    open_level(json, key, false);
}

void json_open_array(struct json *json, const char *key)
{
    open_level(json, key, true);
}

void json_close(struct json *json)
{
    json->depth--;
    if (json->after_value)
        new_line(json);
    buffer_add_byte(json->out, json->arrays & 1 ? ']' : '}');
    json->arrays >>= 1;
    json->after_value = true;
    if (!json->depth)
        new_line(json);
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        text_add_json(json->out, text);
    else
        buffer_add_text(json->out, "null");
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    char digits[sizeof "-9223372036854775808"], *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    /* By hand, because a flame graph has a million of them. */
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    begin_value(json, key);
    buffer_add(json->out, first, (size_t)(digits + sizeof digits - first));
}

void json_number(struct json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        buffer_printf(json->out, "%.10g", value);
    else
        buffer_add_text(json->out, "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    buffer_add_text(json->out, value ? "true" : "false");
}

void json_known(struct json *json, const char *key, const char *text)
{
    json_string(json, key, *text ? text : NULL);
}

void json_strings(struct json *json, const char *key, const char *const *texts, size_t count)
{
    json_open_array(json, key);
    for (size_t i = 0; i < count && texts[i]; i++)
        json_string(json, NULL, texts[i]);
    json_close(json);
}
