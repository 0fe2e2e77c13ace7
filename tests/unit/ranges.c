/* Ranges of made-up recordings, read from disk and while they are written. */
#include "base/clock.h"
#include "profile/load/live.h"
#include "recording/chunk.h"
#include "recording/writer.h"

#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

enum { SEGMENTS = 12, STEPS = 10, SITES = 4, STEP_COUNT = SEGMENTS * STEPS };
#define STEP SECOND

static char folder[] = "/tmp/vigil-unit-XXXXXX";

/* The running totals after each step. */
static struct truth {
    int64_t cpu, allocated, live;
} truth[STEP_COUNT + 1];

static uint64_t draw(uint64_t limit)
{
    static uint64_t counter;

    return hash_mix(hash_mix(++counter)) % limit;
}

static void add_step(struct writer *writer, int64_t step, struct heap_record sites[SITES])
{
    struct heap_record *site = &sites[draw(SITES)];
    const int64_t time = step * STEP, weight = 1 + (int64_t)draw(1000);
    const int64_t added = 1 + (int64_t)draw(1000);
    const int64_t change = added - (int64_t)draw((uint64_t)site->live_bytes + 1);

    site->live_objects = OBJECT_SCALE;
    site->live_bytes += change;
    site->objects += OBJECT_SCALE;
    site->bytes += added;
    truth[step] = (struct truth){truth[step - 1].cpu + weight, truth[step - 1].allocated + added,
                                 truth[step - 1].live + change};
    writer_add(writer, &(struct record){RECORD_CPU, time, .cpu = {1, 1, 0, weight, 1}});
    writer_add(writer, &(struct record){RECORD_WALL, time, .wall = {1, 1, 0, STEP}});
    writer_add(writer, &(struct record){RECORD_HEAP, time,
                                        .heap = {site->site, OBJECT_SCALE, site->live_bytes, 0,
                                                 OBJECT_SCALE, added}});
    writer_add(writer, &(struct record){RECORD_HEAP_TOTAL, time, .heap_total = {truth[step].live}});
}

/* One thread with one frame, whose name is found only in the last segment. */
static struct writer *write_recording(const char *where)
{
    const struct run_record run = {.profiles = PROFILE_CPU | PROFILE_WALL | PROFILE_HEAP};
    struct writer *writer = writer_open(where, &run, NULL);
    struct heap_record sites[SITES] = {0};

    writer_define(writer, &(struct record){RECORD_PROCESS, .process = {.pid = 7}});
    writer_define(writer, &(struct record){RECORD_THREAD, .thread = {0, 1, 7}});
    writer_define(writer, &(struct record){RECORD_FRAME});
    writer_define(writer, &(struct record){RECORD_STACK, .stack = {0, 0, 1}});
    for (int i = 0; i < SITES; i++)
        sites[i].site = writer_define(writer, &(struct record){RECORD_SITE, .site = {0, 1, 1}});
    for (int64_t step = 1; step <= STEP_COUNT; step++) {
        add_step(writer, step, sites);
        if (step % STEPS || step == STEP_COUNT)
            continue;
        assert_true(writer_next_segment(writer, step * STEP));
        for (int i = 0; i < SITES; i++)
            writer_add(writer, &(struct record){RECORD_HEAP_STATE, step * STEP, .heap = sites[i]});
        writer_add(writer, &(struct record){RECORD_HEAP_TOTAL, step * STEP,
                                            .heap_total = {truth[step].live}});
        writer_end_opening(writer);
    }
    writer_define(writer, &(struct record){RECORD_FUNCTION, .function = {.name = "late"}});
    writer_define(writer, &(struct record){RECORD_LINE, .line = {0, 1}});
    writer_define(writer, &(struct record){RECORD_FRAME, .frame = {1, .line = 1}});
    writer_flush(writer);
    live_reader_answer(
        writer_live_reader(writer),
        &(struct mark){STEP_COUNT * STEP, SEGMENTS, writer_segment(writer).size, .is_last = true});
    return writer;
}

static int remove_segments(void **state)
{
    (void)state;
    for (uint32_t number = 1; number <= SEGMENTS; number++) {
        char *path = xasprintf("%s/%s", folder, segment_name(number).text);

        unlink(path);
        free(path);
    }
    return 0;
}

static void check(struct run *run, int64_t from, int64_t to, bool is_cumulative)
{
    const struct profile *cpu = run->profiles[RUN_CPU], *heap = run->profiles[RUN_HEAP];
    int64_t peak = 0;

    for (int64_t step = from; step <= to; step++)
        peak = MAX(peak, truth[step].live);
    assert_int_equal(cpu->duration, (to - from) * STEP);
    assert_int_equal(profile_total(cpu, TIME_COLUMN), truth[to].cpu - truth[from].cpu);
    assert_int_equal(profile_total(run->profiles[RUN_WALL], TIME_COLUMN), (to - from) * STEP);
    assert_int_equal(profile_total(heap, ALLOC_SPACE),
                     truth[to].allocated - (is_cumulative ? 0 : truth[from].allocated));
    assert_int_equal(profile_total(heap, INUSE_SPACE), truth[to].live);
    assert_int_equal(profile_total(run->profiles[RUN_PEAK], INUSE_SPACE), peak);
    assert_string_equal(profile_text(cpu, cpu->functions.items[0].name), "late");
    run_free(run);
}

static void every_range_has_its_own_totals_and_late_names(void **state)
{
    (void)state;
    writer_close(write_recording(folder));
    check(run_load(folder, NULL), 0, STEP_COUNT, true);
    for (int i = 0; i < 300; i++) {
        const int64_t from = (int64_t)draw(STEP_COUNT);
        const int64_t to = from + 1 + (int64_t)draw((uint64_t)(STEP_COUNT - from));
        const struct range range = {from * STEP, to * STEP, i % 2};

        check(run_load_range(folder, NULL, &range, NULL, NULL), from, to, i % 2);
    }
}

static void a_range_reads_no_earlier_segment(void **state)
{
    char *path = xasprintf("%s/%s", folder, segment_name(2).text);

    (void)state;
    writer_close(write_recording(folder));
    assert_int_equal(truncate(path, 60), 0);
    free(path);

    struct run *whole = run_load(folder, NULL);
    struct run *part =
        run_load_range(folder, NULL, &(struct range){95 * STEP, 99 * STEP}, NULL, NULL);

    assert_true(whole->damaged_bytes > 0 && part->damaged_bytes == 0);
    check(part, 95, 99, false);
    run_free(whole);
}

static void dropping_spares_what_is_held_and_keeps_the_totals(void **state)
{
    struct writer *writer = write_recording(folder);
    struct live_reader *live_reader = writer_live_reader(writer);
    const struct keep keep = {.duration = 35 * STEP};
    struct hold hold;

    (void)state;
    live_reader_hold(live_reader, &hold);
    live_reader_move_hold(live_reader, &hold, 45 * STEP);
    live_reader_drop_segments(live_reader, keep, STEP_COUNT * STEP, 0);
    check(run_load(folder, NULL), 40, STEP_COUNT, true);
    live_reader_release(live_reader, &hold);
    live_reader_drop_segments(live_reader, keep, STEP_COUNT * STEP, 0);
    check(run_load(folder, NULL), 80, STEP_COUNT, true);
    live_reader_drop_segments(live_reader, (struct keep){.size = 1}, STEP_COUNT * STEP, 0);
    check(run_load(folder, NULL), 100, STEP_COUNT, true);
    writer_close(writer);
}

static void a_recording_in_memory_gives_differences(void **state)
{
    struct writer *writer = write_recording(NULL);
    struct live_reader *live_reader = writer_live_reader(writer);
    struct profile *change = live_difference(
        live_profile(live_reader, RUN_HEAP, (struct range){90 * STEP, 90 * STEP, true}, 0, NULL),
        live_profile(live_reader, RUN_HEAP, (struct range){33 * STEP, 33 * STEP, true}, 0, NULL));

    (void)state;
    assert_int_equal(change->duration, 57 * STEP);
    assert_int_equal(profile_total(change, ALLOC_SPACE), truth[90].allocated - truth[33].allocated);
    assert_int_equal(profile_total(change, INUSE_SPACE), truth[90].live - truth[33].live);
    profile_free(change);
    writer_close(writer);
}

/* Under the sanitizers, this finds overflows and stray reads. */
static void records_that_make_no_sense_stay_within_the_range(void **state)
{
    for (int round = 0; round < 100; round++) {
        struct writer *writer = writer_open(folder, &(struct run_record){.profiles = 7}, NULL);
        const struct range range = {30, 60, round % 2, .pid = round % 3, .pid_time = 50};
        struct buffer bytes = {0};
        struct record record;

        for (int i = 0; i < 300; i++) {
            bytes.size = 0;
            buffer_add_varint(&bytes, 1 + draw(RECORD_TYPE_LIMIT - 1));
            buffer_add_varint(&bytes, 2 * draw(100));
            buffer_add_varint(&bytes, 12);
            for (int field = 0; field < 12; field++)
                buffer_add_varint(&bytes, draw(8) ? draw(4) : draw(UINT64_MAX) >> draw(3));
            buffer_add_varint(&bytes, 0);
            record_decode(
                &(struct cursor){(uint8_t *)bytes.bytes, (uint8_t *)bytes.bytes + bytes.size},
                &(int64_t){0}, &record);
            writer_add(writer, &record);
        }
        writer_close(writer);
        buffer_free(&bytes);

        struct run *run = run_load_range(folder, NULL, &range, NULL, NULL);

        assert_int_equal(run->start, 30);
        assert_int_equal(run->duration, 60);
        run_free(run);
        remove_segments(state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_range_has_its_own_totals_and_late_names, remove_segments),
        cmocka_unit_test_teardown(a_range_reads_no_earlier_segment, remove_segments),
        cmocka_unit_test_teardown(dropping_spares_what_is_held_and_keeps_the_totals,
                                  remove_segments),
        cmocka_unit_test(a_recording_in_memory_gives_differences),
        cmocka_unit_test(records_that_make_no_sense_stay_within_the_range),
    };
    const int failures = mkdtemp(folder) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;

    rmdir(folder);
    return failures;
}
