/* gperftools' CPU file is words of the writer's size and byte order: a header (0, 3, 0, period in
 * microseconds, 0), records (count, depth, addresses from the leaf), a trailer (0, 1, 0), and then
 * the memory map as text. */
#include "profile/formats/legacy/legacy.h"

#include "base/clock.h"
#include "profile/formats/limits.h"

#include <endian.h>

enum { LONGEST_PERIOD = 1000000000 };

struct words {
    struct cursor cursor;
    size_t size;
    bool big_endian;
};

static uint64_t next_word(struct words *words)
{
    const void *bytes = cursor_bytes(&words->cursor, words->size);
    uint64_t wide;
    uint32_t narrow;

    if (!bytes)
        return 0;
    if (words->size == sizeof wide) {
        memcpy(&wide, bytes, sizeof wide);
        return words->big_endian ? be64toh(wide) : le64toh(wide);
    }
    memcpy(&narrow, bytes, sizeof narrow);
    return words->big_endian ? be32toh(narrow) : le32toh(narrow);
}

/* Leaves `words` after the first two. */
static bool find_layout(const void *bytes, size_t size, struct words *words)
{
    for (int layout = 0; layout < 4; layout++) {
        *words = (struct words){cursor_over(bytes, size), layout < 2 ? 8 : 4, layout % 2};
        const uint64_t count = next_word(words), header_words = next_word(words);

        if (count == 0 && header_words == 3)
            return true;
    }
    return false;
}

bool is_legacy_cpu(const void *bytes, size_t size)
{
    struct words words;

    return find_layout(bytes, size, &words);
}

/* Checks the records, and leaves `words` after the trailer. */
static bool skip_records(struct words *words, int64_t period, struct error *error)
{
    for (;;) {
        const uint64_t count = next_word(words), depth = next_word(words);

        if (depth > LIMIT_DEPTH)
            return FAIL(error, "a stack is over the limit of 65,536 frames; the file is damaged");
        if (count > (uint64_t)(INT64_MAX / period))
            return FAIL(error, "a count is absurd; the file is damaged");
        cursor_bytes(&words->cursor, depth * words->size);
        if (words->cursor.failed)
            return FAIL(error, "it is cut short: gperftools ends its file at exit, so the program "
                               "probably crashed, was killed, called _exit or is still running");
        if (count == 0 && depth == 1)
            return true;
    }
}

static void read_records(struct legacy_map *map, struct words words)
{
    ARRAY(uint32_t) stack = {0};

    for (;;) {
        const uint64_t count = next_word(&words), depth = next_word(&words);
        int64_t values[] = {(int64_t)count, (int64_t)count * map->profile->period};

        if (count == 0 && depth == 1)
            break;
        stack.count = 0;
        for (uint64_t i = 0, leaf = 0; i < depth; i++) {
            const uint64_t address = next_word(&words);

            /* Some of its unwinders give the leaf twice. A caller's address is one of return. */
            if (i != 1 || address != leaf)
                ARRAY_PUSH(stack, legacy_map_locate(map, address - (i > 0)));
            leaf = address;
        }
        profile_add_sample(map->profile, &(struct sample){stack.items, .values = values,
                                                          .depth = (uint32_t)stack.count});
    }
    ARRAY_FREE(stack);
}

bool legacy_cpu_read(struct profile *profile, const void *bytes, size_t size,
                     struct file_notes *notes, struct error *error)
{
    struct words words;

    find_layout(bytes, size, &words);

    const uint64_t version = next_word(&words), microseconds = next_word(&words);

    next_word(&words);
    if (words.cursor.failed)
        return FAIL(error, "it is cut short within its header; the disk may have been full");
    if (version)
        return FAIL(error, "it is a gperftools CPU profile of Java, which Vigil does not read");
    if (!microseconds || microseconds > LONGEST_PERIOD)
        return FAIL(error, "its sampling period is absurd; the file is damaged");
    profile_add_type(profile, "samples", "count");
    profile_add_type(profile, "cpu", "nanoseconds");
    profile->period_type = profile->types[1];
    profile->period = (int64_t)microseconds * MICROSECOND;

    const struct words records = words;
    struct legacy_map map = {profile};
    struct buffer text = {0};

    if (!skip_records(&words, profile->period, error))
        return false;
    buffer_add(&text, words.cursor.at, cursor_left(&words.cursor));
    legacy_map_read(&map, buffer_text(&text), notes);
    read_records(&map, records);
    legacy_map_free(&map);
    buffer_free(&text);
    return true;
}
