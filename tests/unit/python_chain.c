/* The reader of Python's frames on memory that is garbage, and its tables of lines. */
#include "runtime/python/codes.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { BASE = 0x10000, WORDS = 4096 };

static uint64_t memory[WORDS];
static size_t reads, links;

static bool read_memory(struct python_reader *reader, void *to, uint64_t from, size_t size)
{
    (void)reader;
    reads++;
    return size <= sizeof memory && from - BASE <= sizeof memory - size &&
           memcpy(to, (const char *)memory + (from - BASE), size);
}

static bool describe(struct python_reader *reader, const struct python_code *code)
{
    (void)reader;
    return python_code_size(code) < 1 << 18;
}

static void add(struct python_reader *reader, struct python_link link)
{
    (void)reader;
    links += link.code != 0;
}

static const void *find_symbol(const void *context, const char *name, size_t size)
{
    static uint64_t version;
    const unsigned minor = *(const unsigned *)context;

    (void)size;
    version = 0x030000f0 | minor << 16;
    return strcmp(name, minor > 10    ? "Py_Version"
                        : minor == 10 ? "Py_NewRef"
                                      : "PyCMethod_New") == 0
               ? &version
               : NULL;
}

/* Every word leads somewhere, so the chains are long and have loops. */
static void garbage_gives_no_frames_and_an_end(void **state)
{
    static struct python_memo memo;

    (void)state;
    for (unsigned seed = 0; seed < 400; seed++) {
        const unsigned minor = 9 + seed % 4;
        struct python_layout layout;
        struct python_reader reader = {&layout, BASE, &memo, read_memory, describe, add};

        assert_true(python_layout_find(&layout, find_symbol, &minor));
        for (size_t i = 0; i < WORDS; i++)
            memory[i] = BASE + hash_mix((uint64_t)seed * WORDS + i) % (WORDS - 64) * 8;
        reads = links = 0;
        assert_int_equal(python_chain_read(&reader, BASE), CHAIN_BROKEN);
        assert_int_equal(python_state_find(&reader, (struct python_thread){1, 1}, 100).address, 0);
        assert_int_equal(links, 0);
        assert_in_range(reads, 1, 1000);
    }
}

static void versions_that_are_not_known_are_refused(void **state)
{
    struct python_layout layout;

    (void)state;
    assert_false(python_layout_find(&layout, find_symbol, &(unsigned){16}));
    assert_false(python_layout_find(&layout, find_symbol, &(unsigned){13})); /* no description */
}

#define LINE(minor, table, offset) \
    python_line(minor, cursor_over(table, sizeof(table) - 1), 100, offset)

static void each_kind_of_table_gives_lines(void **state)
{
    (void)state;
    assert_int_equal(LINE(9, "\x00\x01\x04\x02\x06\xfd", 2), 101);
    assert_int_equal(LINE(9, "\x00\x01\x04\x02\x06\xfd", 4), 103);
    assert_int_equal(LINE(9, "\x00\x01\x04\x02\x06\xfd", 10), 100);
    assert_int_equal(LINE(10, "\x04\x01\x02\x80\x06\xfe", 4), 101);
    assert_int_equal(LINE(10, "\x04\x01\x02\x80\x06\xfe", 6), 99);
    /* Two units on the same line, one two lines on, and one 64 lines back. */
    assert_int_equal(LINE(11, "\x81\x00\xe0\x04\x08\xe8\x41\x02", 2), 100);
    assert_int_equal(LINE(11, "\x81\x00\xe0\x04\x08\xe8\x41\x02", 4), 102);
    assert_int_equal(LINE(11, "\x81\x00\xe0\x04\x08\xe8\x41\x02", 6), 38);
    assert_int_equal(LINE(11, "\x81\x00\xe8\x41", 8), 0);
    assert_int_equal(LINE(11, "", PYTHON_NOT_BEGUN), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(garbage_gives_no_frames_and_an_end),
        cmocka_unit_test(versions_that_are_not_known_are_refused),
        cmocka_unit_test(each_kind_of_table_gives_lines),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
