/* Seeded properties of the profile model, its codecs and what is computed from it. */
#include "analysis/compare/diff.h"
#include "base/clock.h"
#include "base/text/escape.h"
#include "profile/filter.h"
#include "profile/formats/folded.h"
#include "profile/formats/gzip.h"
#include "profile/formats/pprof.h"
#include "profile/hotspots.h"
#include "profile/merge.h"
#include "profile/regroup.h"
#include "report/svg/call_graph.h"
#include "report/svg/flame.h"

#include <setjmp.h>

#include <cmocka.h>

enum { ROUNDS = 200 };

static unsigned seed;

static uint32_t below(size_t limit)
{
    return limit ? (uint32_t)((size_t)rand_r(&seed) % limit) : 0;
}

static string_id random_string(struct profile *profile)
{
    static const char *const words[] = {"main", "f<g>", "a b", "é", "bad\xff", "[kernel]", "x::y"};

    return profile_string(profile, words[below(COUNT(words))]);
}

static void add_random_location(struct profile *profile)
{
    struct line lines[3];
    struct location location = {0x1000 + below(0x1000), below(2) ? 0 : PROFILE_NO_MAPPING,
                                1 + below(COUNT(lines)), lines};

    for (uint32_t i = 0; i < location.line_count; i++) {
        const struct function function = {random_string(profile), 0, random_string(profile),
                                          below(3)};

        lines[i] = (struct line){profile_add_function(profile, &function), below(1000)};
    }
    profile_add_location(profile, &location);
}

static struct profile *random_profile(void)
{
    struct profile *profile = profile_new();

    profile_add_type(profile, "signed", "count");
    profile_add_type(profile, "cpu", "nanoseconds");
    profile->period_type = profile->types[1];
    profile->period = below(1000);
    profile->time = below(1000);
    ARRAY_PUSH(profile->comments, random_string(profile));
    profile_add_mapping(profile, &(struct mapping){0x1000, 0x2000, 0, random_string(profile)});
    for (uint32_t left = 1 + below(10); left; left--)
        add_random_location(profile);
    for (uint32_t left = 1 + below(30); left; left--) {
        const struct label labels[] = {{profile_string(profile, "thread"), random_string(profile)},
                                       {profile_string(profile, "tid"), .number = below(3)}};
        int64_t values[] = {(int64_t)below(9) - 4, (int64_t)(1 + below(1000)) << below(40)};
        uint32_t stack[6];

        for (size_t i = 0; i < COUNT(stack); i++)
            stack[i] = below(profile->locations.count);
        profile_add_sample(profile,
                           &(struct sample){stack, labels, values, 1 + below(6), below(3)});
    }
    return profile;
}

static struct profile *read_bytes(const struct buffer *file)
{
    struct file_notes notes = {0};
    struct error error = {""};
    /* A copy of the exact size, so that the sanitizer sees a read past the end. */
    char *copy = memcpy(xmalloc(file->size), file->bytes, file->size);
    struct profile *profile = profile_read(copy, file->size, &notes, &error);

    assert_true(profile || *error.text);
    notes_free(&notes);
    free(copy);
    return profile;
}

static void encode_folded(const struct profile *profile, struct buffer *out)
{
    folded_write(profile, profile_default_column(profile), out);
}

static void check_round_trip(void (*encode)(const struct profile *, struct buffer *))
{
    for (int round = 0; round < ROUNDS; round++) {
        struct profile *profile = random_profile();
        struct buffer first = {0}, second = {0};

        encode(profile, &first);

        struct profile *again = read_bytes(&first);

        assert_non_null(again);
        assert_int_equal(profile_total(again, profile_default_column(again)),
                         profile_total(profile, 1));
        encode(again, &second);
        assert_int_equal(first.size, second.size);
        assert_memory_equal(first.bytes, second.bytes, first.size);
        buffer_free(&first);
        buffer_free(&second);
        profile_free(profile);
        profile_free(again);
    }
}

static void files_read_back_the_same(void **state)
{
    (void)state;
    check_round_trip(pprof_encode);
    check_round_trip(encode_folded);
}

static void add_seed_file(struct buffer *file, int kind)
{
    static const uint64_t cpu[] = {0, 3, 0, 10000, 0, 2, 2, 0x1010, 0x1020, 1, 1, 0x9000, 0, 1, 0};
    struct profile *profile = random_profile();
    struct buffer gzipped = {0};

    if (kind == 0) {
        pprof_encode(profile, &gzipped);
        assert_true(gzip_expand(gzipped.bytes, gzipped.size, file, NULL));
    } else if (kind == 1) {
        encode_folded(profile, file);
    } else if (kind == 2) {
        buffer_add(file, cpu, sizeof cpu);
    } else {
        buffer_add_text(file, kind == 3 ? "heap profile: 1: 8 [2: 16] @ heap_v2/512\n"
                                          "1: 8 [2: 16] @ 0x1010 0x1020\n"
                                        : "heap_v2/512\n t*: 1: 8 [0: 0]\n@ 0x1010 0x1020\n"
                                          " t*: 1: 8 [0: 0]\n t0: 1: 8 [0: 0]\n");
    }
    if (kind >= 2)
        buffer_add_text(file, "\nMAPPED_LIBRARIES:\nb=/x\n1000-2000 r-xp 0000 00:00 7 $b/p\n");
    buffer_free(&gzipped);
    profile_free(profile);
}

static void damaged_files_are_refused_or_usable(void **state)
{
    int usable = 0, refused = 0;

    (void)state;
    for (int round = 0; round < 25 * ROUNDS; round++) {
        struct buffer file = {0}, out = {0};

        add_seed_file(&file, round % 5);
        for (uint32_t left = below(4); left; left--)
            buffer_text(&file)[below(file.size)] = (char)(below(2) ? below(256) : '0' + below(10));
        if (!below(4))
            file.size = below(file.size);

        struct profile *profile = read_bytes(&file);

        *(profile ? &usable : &refused) += 1;
        if (profile) {
            profile_name_addresses(profile);
            flame_graph(profile, &(struct flame_options){.by_state = round % 2}, &out);
            call_graph_dot(profile, &(struct call_graph_options){0}, &out);
            assert_true(text_is_utf8(out.bytes, out.size));
        }
        profile_free(profile);
        buffer_free(&file);
        buffer_free(&out);
    }
    assert_true(usable > ROUNDS && refused > ROUNDS);
}

static bool is_on_side(const struct profile *profile, const struct sample *sample, void *odd)
{
    (void)profile;
    return sample->depth % 2 == *(bool *)odd;
}

static void merging_the_parts_gives_the_whole(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct profile *whole = random_profile();
        struct buffer expected = {0}, got = {0};
        struct merge merge = {0};

        for (int side = 0; side < 2; side++) {
            struct profile *part = profile_filter(whole, is_on_side, &(bool){side});

            assert_true(merge_add(&merge, part, NULL));
            profile_free(part);
        }
        encode_folded(whole, &expected);
        encode_folded(merge.sum, &got);
        assert_string_equal(buffer_text(&got), buffer_text(&expected));
        assert_int_equal(merge.sum->samples.count, whole->samples.count);
        buffer_free(&expected);
        buffer_free(&got);
        profile_free(merge.sum);
        profile_free(whole);
    }
}

static void hotspots_agree_with_plain_counting(void **state)
{
    frame_list frames = {0};

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct profile *profile = random_profile();
        struct hotspots hotspots;
        int64_t all_self = 0;

        hotspots_find(profile, 1, &hotspots);
        ARRAY_EACH (row, hotspots.rows) {
            int64_t self = 0, total = 0;

            ARRAY_EACH (sample, profile->samples) {
                bool present = false;

                sample_frames(profile, sample, &frames);
                ARRAY_EACH (frame, frames) {
                    present |= frame->name == row->name;
                    self += frame == frames.items && present ? sample->values[1] : 0;
                }
                total += present ? sample->values[1] : 0;
            }
            assert_int_equal(row->self, self);
            assert_int_equal(row->total, total);
            all_self += self;
        }
        assert_int_equal(all_self, hotspots.total);
        hotspots_free(&hotspots);
        profile_free(profile);
    }
    ARRAY_FREE(frames);
}

/* 2,000 samples, each of which falls in "hot" with the given chance. */
static struct diff_side sampled(uint32_t percent)
{
    struct profile *profile = profile_new();
    const uint32_t places[] = {profile_add_named_location(profile, "cold"),
                               profile_add_named_location(profile, "hot")};

    profile_add_type(profile, "samples", "count");
    profile_add_type(profile, "cpu", "nanoseconds");
    for (int i = 0; i < 2000; i++)
        profile_add_sample(profile, &(struct sample){&places[below(100) < percent], NULL,
                                                     (int64_t[]){1, MILLISECOND}, 1});
    return (struct diff_side){profile, 1, profile_total(profile, 1)};
}

static int count_real_changes(uint32_t before_percent, uint32_t after_percent)
{
    int real = 0;

    for (int round = 0; round < ROUNDS; round++) {
        const struct diff_side before = sampled(before_percent), after = sampled(after_percent);
        struct diff diff;

        assert_true(diff_profiles(&before, &after, &diff, NULL));
        real += change_is_real(&diff.rows.items[0].self);
        diff_free(&diff);
        profile_free((struct profile *)before.profile);
        profile_free((struct profile *)after.profile);
    }
    return real;
}

static void chance_is_noise_and_change_is_not(void **state)
{
    (void)state;
    assert_in_range(count_real_changes(20, 20), 0, ROUNDS / 50);
    assert_in_range(count_real_changes(20, 27), ROUNDS * 9 / 10, ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_read_back_the_same),
        cmocka_unit_test(damaged_files_are_refused_or_usable),
        cmocka_unit_test(merging_the_parts_gives_the_whole),
        cmocka_unit_test(hotspots_agree_with_plain_counting),
        cmocka_unit_test(chance_is_noise_and_change_is_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
