/* Escaping, shortening, amounts and JSON. */
#include "base/text/escape.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text/json.h"
#include "base/text/units.h"

#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Ends with a change of direction and its undoing. */
#define HOSTILE "=<a&\"b\">\\\n\033[2J\xff\u202e\u202c"
#define MARKS(backslash) "\ufffd" backslash "u202e" backslash "u202c"

static void check_escape(void (*add)(struct buffer *, const char *), const char *text,
                         const char *expected)
{
    struct buffer out = {0};

    add(&out, text);
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
}

static void hostile_names_stay_text(void **state)
{
    (void)state;
    check_escape(text_add_terminal, HOSTILE, "=<a&\"b\">\\\\n\\x1b[2J" MARKS("\\"));
    check_escape(text_add_xml, HOSTILE, "=&lt;a&amp;&quot;b&quot;&gt;\\\\n\\x1b[2J" MARKS("\\"));
    check_escape(text_add_dot, HOSTILE, "=<a&amp;\\\"b\\\">\\\\\\\\n\\\\x1b[2J" MARKS("\\\\"));
    check_escape(text_add_csv, HOSTILE, "\"'=<a&\"\"b\"\">\\\\n\\x1b[2J" MARKS("\\") "\"");
    check_escape(text_add_json, HOSTILE, "\"=<a&\\\"b\\\">\\\\\\u000a\\u001b[2J" MARKS("\\") "\"");
    check_escape(text_add_json, "</script>]]>", "\"\\u003c/script>\\u005d]>\"");
}

static void only_well_formed_utf8_passes(void **state)
{
    static const char *const bad[] = {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82",
                                      "\x80"};

    (void)state;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(text_is_utf8(bad[i], strlen(bad[i])));
    assert_false(text_is_utf8("a", 2));
    assert_true(text_is_utf8("é€😀\ufffd", strlen("é€😀\ufffd")));
}

static void long_names_lose_what_says_least(void **state)
{
    static const struct {
        const char *name;
        size_t width;
        const char *expected;
    } cases[] = {
        {"a::B<int>::f(long, char) const", 30, "a::B<int>::f(long, char) const"},
        {"a::B<int>::f(long, char) const", 25, "a::B<int>::f(…) const"},
        {"std::map<std::pair<int, int>, long>::find", 35, "std::map<std::pair<…>, long>::find"},
        {"std::map<std::pair<int, int>, long>::find", 20, "std::map<…>::find"},
        {"std::map<std::pair<int, int>, long>::find", 14, "…map<…>::find"},
        {"Out<char, long>::operator<<(int, int)", 22, "Out<…>::operator<<(…)"},
        {"<Vec<Token> as Drop>::drop::h0123456789abcdef", 23, "<Vec<…> as Drop>::drop"},
        {"main.(*Server).handle_it", 23, "…(*Server).handle_it"},
        {"example.org/shop/cart.Total", 12, "…cart.Total"},
        {"app::serve::{lambda}::operator()", 29, "…serve::{lambda}::operator()"},
        {"libsqlite3.so.0+0xfc0b0", 14, "libsq…+0xfc0b0"},
        {"関数の名前", 6, "関数…"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct buffer out = {0};

        text_add_short_name(&out, cases[i].name, cases[i].width);
        assert_string_equal(buffer_text(&out), cases[i].expected);
        buffer_free(&out);
    }
}

static void any_name_fits_any_width(void **state)
{
    static const char *const pieces[] = {"<",  ">",  "(",   ")",    "::",   "operator", "x",
                                         "->", "名", "+0x", "\xff", "\033", "e\u0301",  " "};
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        const size_t width = (size_t)rand_r(&seed) % 24;
        struct buffer name = {0}, out = {0};

        for (int left = rand_r(&seed) % 20; left > 0; left--)
            buffer_add_text(&name, pieces[(size_t)rand_r(&seed) % COUNT(pieces)]);

        const size_t used = (round % 2 ? text_add_short_name
                                       : text_add_short_path)(&out, buffer_text(&name), width);

        assert_in_range(used, 0, width);
        assert_int_equal(used, text_width(buffer_text(&out)));
        assert_true(text_is_utf8(out.bytes, out.size));
        assert_null(strchr(out.bytes, '\033'));
        buffer_free(&name);
        buffer_free(&out);
    }
}

static void amounts_have_three_figures(void **state)
{
    (void)state;
    assert_string_equal(format_duration(0).text, "0 s");
    assert_string_equal(format_duration(999600 * MICROSECOND).text, "1.00 s");
    assert_string_equal(format_duration(-12340 * MICROSECOND).text, "-12.3 ms");
    assert_string_equal(format_bytes(64 << 20).text, "64.0 MiB");
    assert_string_equal(format_bytes(999).text, "999 B");
    assert_string_equal(format_count(-123456).text, "-123,456");
    assert_string_equal(format_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(format_value(1500, "microseconds").text, "1.50 ms");
    assert_string_equal(format_percent(1, 1e6).text, "<0.1%");
    assert_string_equal(format_percent(1, 0).text, "0%");
}

static void amounts_are_parsed_whole_or_refused(void **state)
{
    static const char *const bad[] = {"", "-1", "1x", "nan", "inf", "0x10", "1e30", "1,5", "s"};
    int64_t whole;
    double number;

    (void)state;
    assert_true(parse_duration("1.5", &whole) && whole == 1500 * MILLISECOND);
    assert_true(parse_duration("200 ms", &whole) && whole == 200 * MILLISECOND);
    assert_true(parse_duration("2m", &whole) && whole == 120 * SECOND);
    assert_true(parse_bytes("512KiB", &whole) && whole == 512 << 10);
    assert_true(parse_percent("25%", &number) && number == 0.25);
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(parse_duration(bad[i], &whole) || parse_bytes(bad[i], &whole) ||
                     parse_count(bad[i], &whole) || parse_percent(bad[i], &number) ||
                     parse_number(bad[i], &number));
}

static void json_nests(void **state)
{
    struct buffer out = {0};
    struct json json = {&out};

    (void)state;
    json_open_object(&json, NULL);
    json_open_array(&json, "a");
    json_number(&json, NULL, NAN);
    json_open_object(&json, NULL);
    json_close(&json);
    json_close(&json);
    json_bool(&json, "b", true);
    json_close(&json);
    assert_string_equal(buffer_text(&out), "{\"a\":[null,{}],\"b\":true}");
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_names_stay_text),
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(long_names_lose_what_says_least),
        cmocka_unit_test(any_name_fits_any_width),
        cmocka_unit_test(amounts_have_three_figures),
        cmocka_unit_test(amounts_are_parsed_whole_or_refused),
        cmocka_unit_test(json_nests),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
