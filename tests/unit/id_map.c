/* The paged map against the plain one. */
#include "base/id_map.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint64_t draw(void)
{
    static uint64_t counter;

    return hash_mix(hash_mix(++counter));
}

static void it_agrees_with_a_map_and_gives_its_pages_back(void **state)
{
    const uint64_t bases[] = {0, 1000, UINT64_C(1) << 40, UINT64_MAX - 99};
    struct id_map paged = {0};
    struct map plain = {0};

    (void)state;
    for (int step = 0; step < 50000; step++) {
        const uint64_t id = bases[draw() % 4] + draw() % 100, value = draw() % 3 ? 0 : draw();

        assert_int_equal(id_map_get(&paged, id), map_get(&plain, id));
        assert_int_equal(id_map_put(&paged, id, value), map_put(&plain, id, value));
    }
    assert_true(plain.count > 0);
    MAP_EACH (entry, plain)
        assert_int_equal(id_map_put(&paged, entry->key, 0), entry->value);
    assert_int_equal(paged.others.count, 0);
    ARRAY_EACH (page, paged.listed)
        assert_null(*page);
    id_map_free(&paged, NULL);
    map_free(&plain);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void each_value_is_disposed_of_once(void **state)
{
    struct id_map map = {0};
    int calls[100] = {0};

    (void)state;
    for (uint64_t i = 0; i < 100; i++)
        id_map_put(&map, i * 7, (uintptr_t)&calls[i]);
    id_map_free(&map, count_call);
    for (size_t i = 0; i < 100; i++)
        assert_int_equal(calls[i], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_a_map_and_gives_its_pages_back),
        cmocka_unit_test(each_value_is_disposed_of_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
