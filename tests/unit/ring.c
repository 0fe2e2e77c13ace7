/* The shared ring: order, writers that stall or die, many writers at once, and scribbles. */
#include "wire/ring.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/map.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { CELL_BITS = 10, WRITERS = 4, RECORDS_EACH = 50000 };

struct note {
    uint32_t writer, number, size;
    uint8_t filler[];
};

struct fixture {
    struct ring_state state;
    struct ring_reader reader;
    _Atomic uint32_t next_writer;
    _Alignas(64) uint8_t area[(8 + RING_CELL) << CELL_BITS];
};

static struct fixture fixture;

static int set_up(void **state)
{
    (void)state;
    memset(&fixture, 0, sizeof fixture);
    fixture.reader.ring = ring_at(&fixture.state, fixture.area, CELL_BITS);
    return 0;
}

static bool begin(uint32_t writer, uint32_t number, struct ring_claim *claim)
{
    const uint32_t size = (uint32_t)(hash_mix(pair_key(writer, number)) % 700);
    struct note *note = ring_claim(&fixture.reader.ring, sizeof *note + size, writer, claim);

    if (note) {
        *note = (struct note){writer, number, size};
        memset(note->filler, (uint8_t)number, size);
    }
    return note;
}

static bool put(uint32_t writer, uint32_t number)
{
    struct ring_claim claim;
    const bool has_room = begin(writer, number, &claim);

    if (has_room)
        ring_commit(&claim);
    return has_room;
}

/* Returns a note with writer 0 if there is none. */
static struct note take(void)
{
    size_t size;
    const struct note *note = ring_peek(&fixture.reader, &size);

    if (!note)
        return (struct note){0};

    const struct note head = *note;

    assert_true(sizeof head + head.size <= size);
    for (size_t i = 0; i < head.size; i++)
        assert_int_equal(note->filler[i], (uint8_t)head.number);
    ring_consume(&fixture.reader);
    return head;
}

static bool is_even(uint32_t owner)
{
    return owner % 2 == 0;
}

static void a_full_ring_refuses_and_loses_nothing(void **state)
{
    uint32_t written = 0, read = 0;

    (void)state;
    for (int lap = 0; lap < 50; lap++) {
        while (put(1, written))
            written++;
        for (struct note note; (note = take()).writer;)
            assert_int_equal(note.number, read++);
        assert_int_equal(read, written);
    }
    assert_true(written > 50 * 100);
}

static void a_stalled_record_comes_before_those_begun_after_its_end(void **state)
{
    struct ring_claim slow;

    (void)state;
    assert_true(begin(2, 1, &slow) && put(3, 2));
    assert_int_equal(take().number, 2);
    assert_int_equal(take().writer, 0);
    ring_commit(&slow);
    assert_true(put(3, 3));
    assert_int_equal(take().number, 1);
    assert_int_equal(take().number, 3);
}

static void fill_and_drain(void)
{
    while (put(4, 0))
        continue;
    while (take().writer)
        continue;
}

static void a_dead_writer_is_passed_at_once_and_a_live_one_in_the_end(void **state)
{
    struct ring_claim dead, alive;

    (void)state;
    assert_true(begin(1, 0, &dead) && begin(2, 0, &alive));
    fill_and_drain();
    ring_expire(&fixture.reader, SECOND, is_even);
    ring_expire(&fixture.reader, SECOND + 10 * MILLISECOND, is_even);
    assert_int_equal(fixture.reader.abandoned, 1);
    fill_and_drain();
    assert_false(put(4, 0));
    ring_expire(&fixture.reader, 3 * SECOND, is_even);
    assert_int_equal(fixture.reader.abandoned, 2);
    assert_true(put(4, 7));
    ring_commit(&alive);
    assert_int_equal(take().number, 7);
    assert_int_equal(take().writer, 0);
    assert_int_equal(fixture.reader.damaged, 0);
}

static void *write_many(void *unused)
{
    const uint32_t writer = ++fixture.next_writer;

    for (uint32_t number = 0; number < RECORDS_EACH; number++)
        while (!put(writer, number))
            sched_yield();
    return unused;
}

static bool is_alive(uint32_t owner)
{
    return owner;
}

static void many_writers_keep_their_own_order(void **state)
{
    pthread_t threads[WRITERS];
    uint32_t expected[WRITERS + 1] = {0};

    (void)state;
    for (size_t i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_many, NULL), 0);
    for (size_t left = (size_t)WRITERS * RECORDS_EACH; left > 0;) {
        const struct note note = take();

        if (note.writer) {
            assert_int_equal(note.number, expected[note.writer]++);
            left--;
        } else {
            sched_yield();
        }
        ring_expire(&fixture.reader, 1, is_alive);
    }
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(fixture.reader.damaged + fixture.reader.abandoned, 0);
}

static void scribble(uint64_t seed)
{
    const uint64_t position = fixture.reader.position, lap = (position >> CELL_BITS) + 1;

    for (uint64_t i = 0; i < seed % 40; i++) {
        const uint64_t noise = hash_mix(seed * 100 + i);
        /* Most noise is ignored, so some is made to look like a claim of this lap. */
        const uint64_t word = noise % 2 ? noise : lap << 40 | (noise >> 24 & 0xc00fffffff);

        fixture.reader.ring.claims[(position + noise / 2 % 64) % (1 << CELL_BITS)] = word;
    }
    if (seed % 5 == 0)
        fixture.state.head = seed % 2 ? hash_mix(seed) : position + seed % 200 - 100;
    if (seed % 7 == 0)
        fixture.state.tail = hash_mix(seed);
}

static void the_reader_stays_in_bounds_and_recovers_from_any_scribble(void **state)
{
    const uint8_t *end = fixture.area + sizeof fixture.area, *record;
    int64_t now = 1;
    size_t size;

    (void)state;
    for (uint32_t seed = 1; seed <= 3000; seed++) {
        bool has_recovered = false;

        scribble(seed);
        for (int tries = 0; tries < 200 && !has_recovered; tries++) {
            put(9, seed);
            for (size_t count = 0; (record = ring_peek(&fixture.reader, &size)); count++) {
                assert_true(record >= fixture.reader.ring.data && record + size <= end &&
                            count <= 2 << CELL_BITS);
                has_recovered |= memcmp(record, (uint32_t[]){9, seed}, 8) == 0;
                ring_consume(&fixture.reader);
            }
            ring_expire(&fixture.reader, now += SECOND, is_alive);
        }
        assert_true(has_recovered);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_full_ring_refuses_and_loses_nothing, set_up),
        cmocka_unit_test_setup(a_stalled_record_comes_before_those_begun_after_its_end, set_up),
        cmocka_unit_test_setup(a_dead_writer_is_passed_at_once_and_a_live_one_in_the_end, set_up),
        cmocka_unit_test_setup(many_writers_keep_their_own_order, set_up),
        cmocka_unit_test_setup(the_reader_stays_in_bounds_and_recovers_from_any_scribble, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
