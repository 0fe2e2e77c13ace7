/* The table of live blocks, against a plain array. */
#include "capture/accounts/heap/blocks.h"

#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { PLACES = 20000, STEPS = 300000, SPACING = 48 };

static struct block model[PLACES]; /* with a rate of 0 where there is none */

static uint64_t draw(void)
{
    static uint64_t count;

    return hash_mix(hash_mix(++count));
}

static void assert_same(const struct block *got, const struct block *wanted)
{
    assert_int_equal(got->site, wanted->site);
    assert_int_equal(got->sample.size, wanted->sample.size);
    assert_int_equal(got->sample.rate, wanted->sample.rate);
}

static void count_down(void *left, uint64_t address, const struct block *block)
{
    assert_same(block, &model[address / SPACING]);
    --*(size_t *)left;
}

static void every_block_comes_back_as_it_was_put(void **state)
{
    struct blocks blocks = {0};
    size_t live = 0;

    (void)state;
    for (int64_t step = 0, now = 9999 * SECOND; step < STEPS; step++, now += 300 * MICROSECOND) {
        const size_t place = draw() % PLACES;
        struct block old, next = {0};

        if (draw() % 3)
            next = (struct block){draw() >> (40 + draw() % 24),
                                  {draw() >> (40 + draw() % 24), 0, draw() % 4 ? 1 : 64},
                                  now};

        const bool had_one = next.sample.rate ? blocks_put(&blocks, place * SPACING, &next, &old)
                                              : blocks_remove(&blocks, place * SPACING,
                                                              now - 10 * MILLISECOND, &old);

        assert_int_equal(had_one, model[place].sample.rate != 0);
        if (had_one) {
            assert_same(&old, &model[place]);
            assert_in_range(model[place].born - old.born, 0, 100 * MICROSECOND);
        }
        live += (size_t)((next.sample.rate != 0) - had_one);
        model[place] = next;
    }
    blocks_visit(&blocks, count_down, &live);
    assert_int_equal(live, 0);
    blocks_free(&blocks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_block_comes_back_as_it_was_put)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
