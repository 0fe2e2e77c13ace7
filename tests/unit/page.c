/* The page's tables past their limits, read back as data.mjs reads them. */
#include "report/page/parts.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

enum { STACKS = 50, DEPTH = 4 };

/* Stack i has frames of its own and weighs i + 1. */
static struct profile *separate_stacks(size_t count)
{
    struct profile *profile = profile_new();

    profile_add_type(profile, "cpu", "nanoseconds");
    for (size_t i = 0; i < count; i++) {
        uint32_t stack[DEPTH];
        char name[32];

        for (size_t depth = 0; depth < DEPTH; depth++) {
            snprintf(name, sizeof name, "f%zu.%zu", i, depth);
            stack[depth] = profile_add_named_location(profile, name);
        }
        profile_add_sample(profile,
                           &(struct sample){stack, NULL, &(int64_t){(int64_t)i + 1}, DEPTH});
    }
    return profile;
}

static const char *name_of_node(const struct page_stacks *stacks, uint64_t node)
{
    struct cursor frames = cursor_over(stacks->node_frames.bytes, stacks->node_frames.size);
    uint64_t frame = 0;

    while (node--)
        frame = cursor_varint(&frames);
    return interned_bytes(
        &stacks->strings,
        ((const struct page_frame *)interned_bytes(&stacks->frames, (uint32_t)frame))->name);
}

static void too_many_nodes_cost_the_lightest_stacks_and_no_value(void **state)
{
    struct run run = {.profiles[RUN_CPU] = separate_stacks(STACKS)};
    struct page_stacks stacks = {(size_t)10 * DEPTH};
    struct buffer tables = {0};
    char leaf[32];

    (void)state;
    page_add_stacks(&run, &stacks, &tables);
    assert_true(stacks.is_pruned);

    struct cursor samples = cursor_over(stacks.samples.bytes, stacks.samples.size);

    assert_int_equal(cursor_varint(&samples), STACKS);
    for (size_t i = 0; i < STACKS; i++) {
        snprintf(leaf, sizeof leaf, "f%zu.0", i);
        assert_string_equal(name_of_node(&stacks, cursor_varint(&samples)),
                            i >= STACKS - 10 ? leaf : "[too small to keep]");
    }
    cursor_bytes(&samples, STACKS); /* the label sets */
    for (size_t i = 0; i < STACKS; i++)
        assert_int_equal(cursor_varint(&samples), i + 1);
    page_stacks_free(&stacks);
    buffer_free(&tables);
    profile_free(run.profiles[RUN_CPU]);
}

static void too_many_stretches_widen_the_buckets_and_keep_the_total(void **state)
{
    enum { SAMPLES = 4000 };
    struct run run = {.profiles[RUN_CPU] = separate_stacks(SAMPLES), .timeline.bucket_length = 5};
    struct buffer header = {0}, tables = {0};
    struct intern_table strings = {0};
    uint64_t wanted = 0, total = 0;

    (void)state;
    for (uint32_t sample = 0; sample < SAMPLES; sample++)
        for (uint32_t bucket = 0; bucket < TIMELINE_BUCKETS; bucket++) {
            const struct timeline_entry entry = {sample, bucket,
                                                 sample % 2 && bucket < 40 ? 7 : bucket + 1};

            ARRAY_PUSH(run.timeline.entries[RUN_CPU], entry);
            wanted += (uint64_t)entry.value;
        }
    page_add_timeline(&run, &strings, &(struct json){.out = &header}, &tables);
    assert_non_null(strstr(buffer_text(&header), "\"buckets\":100,\"bucketLength\":10,"));

    struct cursor lengths = cursor_over(tables.bytes, tables.size);
    const uint64_t count = cursor_varint(&lengths);

    for (uint64_t i = 0; i < 2 * count; i++)
        cursor_varint(&lengths);

    struct cursor values = lengths;

    for (uint64_t i = 0; i < count; i++)
        cursor_varint(&values);
    for (uint64_t i = 0; i < count; i++)
        total += cursor_varint(&lengths) * cursor_varint(&values);
    assert_int_equal(total, wanted);
    ARRAY_FREE(run.timeline.entries[RUN_CPU]);
    buffer_free(&header);
    buffer_free(&tables);
    profile_free(run.profiles[RUN_CPU]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_many_nodes_cost_the_lightest_stacks_and_no_value),
        cmocka_unit_test(too_many_stretches_widen_the_buckets_and_keep_the_total),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
