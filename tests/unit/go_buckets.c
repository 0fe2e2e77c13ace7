/* The list of a Go runtime's profile buckets, in made-up memory. */
#include "scripted.h"

#include "runtime/go/buckets.h"

#include <sys/mman.h>

static bool count_reading(void *count, const struct go_bucket *bucket, const uint64_t *record,
                          bool is_first)
{
    (void)bucket, (void)record;
    *(int *)count += is_first;
    return false;
}

static int read_list(uint64_t head)
{
    enum { FIRST = 8, SECOND_ONE = 64 };
    /* The head of the list, and two buckets with a record of one word, which name each other. */
    const uint64_t memory[] = {
        head, 0, SECOND_ONE, GO_HEAP_BUCKET, 0, 8, 0, 0, 0, FIRST, GO_HEAP_BUCKET, 0, 8, 0, 0};
    struct go_process go = {begin_process()->process, .layout = &(struct go_layout){19},
                            .memory = memfd_create("memory", MFD_CLOEXEC)};
    struct go_buckets buckets = {GO_HEAP_BUCKET, 0, 8};
    int count = 0;

    assert_int_equal(write(go.memory, memory, sizeof memory), sizeof memory);
    assert_true(go_buckets_read(&buckets, capture, &go, count_reading, &count));
    go_buckets_free(&buckets);
    go_process_free(&go);
    return count;
}

static void a_list_may_be_empty_or_run_in_a_circle(void **state)
{
    (void)state;
    assert_int_equal(read_list(0), 0);
    assert_int_equal(read_list(8), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRIPT(a_list_may_be_empty_or_run_in_a_circle)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
