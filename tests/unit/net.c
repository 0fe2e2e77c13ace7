/* Pyroscope's limits, and what counts as loopback. Nothing here opens a socket. */
#include "net/address.h"
#include "net/pyroscope.h"
#include "profile/formats/gzip.h"
#include "profile/formats/pprof.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

enum { DEEPEST = 1100, LABELS = 25, LABEL_ROOM = 12 };

/* Sample N weighs N, and its leaf is "leaf N". */
static struct profile *make_profile(int64_t samples, uint32_t depth)
{
    struct profile *profile = profile_new();
    uint32_t stack[DEEPEST];
    struct label labels[LABELS];
    char name[32];

    profile_add_type(profile, "cpu", "nanoseconds");
    for (int i = 0; i < LABELS; i++) {
        snprintf(name, sizeof name, i ? "key %d" : "tid", i);
        labels[i] = (struct label){profile_string(profile, name), profile_string(profile, "v")};
    }
    for (uint32_t i = 0; i < depth; i++) {
        snprintf(name, sizeof name, "caller %u", i);
        stack[i] = profile_add_named_location(profile, name);
    }
    for (int64_t n = 1; n <= samples; n++) {
        snprintf(name, sizeof name, "leaf %lld", (long long)n);
        stack[0] = profile_add_named_location(profile, name);
        profile_add_sample(profile, &(struct sample){stack, labels, &n, depth, LABELS});
    }
    return profile;
}

static void check_fit(int64_t samples, uint32_t depth, bool loses_samples)
{
    struct profile *profile = make_profile(samples, depth);
    struct buffer packed = {0}, plain = {0};
    const size_t size = pyroscope_encode(profile, LABEL_ROOM, &packed);
    struct profile *sent = pprof_decode(packed.bytes, packed.size, NULL);

    assert_true(gzip_expand(packed.bytes, packed.size, &plain, NULL));
    assert_int_equal(size, plain.size);
    assert_in_range(size, 1, PYROSCOPE_MOST_BYTES);
    assert_in_range(sent->samples.count, 1, PYROSCOPE_MOST_SAMPLES);
    assert_int_equal((int64_t)sent->samples.count < samples, loses_samples);
    assert_int_equal(profile_total(sent, 0), profile_total(profile, 0));

    const struct sample *heaviest = &sent->samples.items[0];

    assert_int_equal(heaviest->values[0], samples);
    assert_int_equal(heaviest->depth, MIN(depth, PYROSCOPE_MOST_FRAMES));
    assert_int_equal(heaviest->label_count, LABEL_ROOM);
    assert_null(sample_label(sent, heaviest, "tid"));
    assert_non_null(sample_label(sent, heaviest, "key_1"));
    profile_free(profile);
    profile_free(sent);
    buffer_free(&packed);
    buffer_free(&plain);
}

static void a_push_keeps_its_totals_within_every_limit(void **state)
{
    (void)state;
    check_fit(100, 10, false);
    check_fit(20000, 3, true);
    check_fit(2500, DEEPEST, true);
}

static void only_this_machine_is_loopback(void **state)
{
    static const struct {
        const char *text;
        bool is_loopback;
    } cases[] = {{"6060", true},        {":6060", true},        {"localhost:1", true},
                 {"127.3.2.1:0", true}, {"[::1]:80", true},     {"0.0.0.0:80", false},
                 {"[::]:80", false},    {"192.0.2.1:80", false}};
    struct address address;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(address_parse(cases[i].text, &address, NULL));
        assert_int_equal(address_is_loopback(&address), cases[i].is_loopback);
    }
    assert_true(is_loopback_host("localhost") && is_loopback_host("[::1]:4040"));
    assert_false(is_loopback_host("127.0.0.1.invalid") || is_loopback_host(":80"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_keeps_its_totals_within_every_limit),
        cmocka_unit_test(only_this_machine_is_loopback),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
