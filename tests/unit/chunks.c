/* The walk of glibc's chunks, on made-up memory. */
#include "capture/leaks/chunks.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SIZE = 64 << 10, LIBC = SIZE, MAPPED = 4 * SIZE, TOP = 12, LAST_BIN = TOP + 254 };

static void a_block_with_a_mapping_of_its_own_is_found_once(void **state)
{
    static uint64_t libc[SIZE / 8], mapped[SIZE / 8] = {0, SIZE | 2};
    struct region regions[] = {{LIBC, LIBC + SIZE, REGION_LIBC, 0, (uint8_t *)libc},
                               {MAPPED, MAPPED + SIZE, REGION_ANONYMOUS, 0, (uint8_t *)mapped}};
    struct span touched[] = {{LIBC, LIBC + SIZE}, {MAPPED, MAPPED + SIZE}};
    struct chunks chunks = {0};

    (void)state;
    libc[TOP] = LIBC + TOP * 8; /* as in an arena that has not been used */
    libc[LAST_BIN] = libc[LAST_BIN + 1] = LIBC + LAST_BIN * 8 - 16;
    assert_true(chunks_find(&chunks, &(struct snapshot){{regions, 2}, {touched, 2}}, NULL));
    assert_int_equal(chunks.count, 1);
    assert_int_equal(chunks.areas.count, 1);
    assert_int_equal(chunk_content(chunk_holding(&chunks, MAPPED + 100)).end, MAPPED + SIZE);
    chunks_free(&chunks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_with_a_mapping_of_its_own_is_found_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
