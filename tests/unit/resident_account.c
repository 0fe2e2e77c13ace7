/* Resident memory and the part of it in mappings, read from this process. */
#include "scripted.h"

#include "capture/accounts/resident.h"

#include <sys/mman.h>

enum { POOL = 32 << 20 };

/* The last that was recorded. */
static struct resident_record reading(struct process *process, int64_t time)
{
    struct resident_record last = {0};

    resident_record(capture, process, at(time));
    writer_flush(capture->writer);

    struct reader *reader = reader_open(folder, NULL);

    for (struct record record; reader_next(reader, &record);)
        if (record.type == RECORD_RESIDENT)
            last = record.resident;
    reader_close(reader);
    return last;
}

static void a_fresh_size_is_not_paired_with_stale_mappings(void **state)
{
    struct process *process = process_begin(capture, getpid(), NULL, false, at(0));
    char *pool = mmap(NULL, POOL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    (void)state;
    thread_begin(capture, process, getpid(), at(0));
    process->record.heap_visible = true;
    resident_map(process, (uintptr_t)pool, POOL, 0, 0, stack("pool"));

    const struct resident_record empty = reading(process, 0);

    memset(pool, 1, POOL);

    /* No time has passed, so the mappings may not be measured again. */
    const struct resident_record too_soon = reading(process, 0);
    const struct resident_record full = reading(process, 1000 * SECOND);

    assert_int_equal(empty.mapped, 0);
    assert_in_range(too_soon.anonymous - too_soon.mapped, 0, empty.anonymous + POOL / 2);
    assert_true(too_soon.highest >= POOL);
    assert_int_equal(full.mapped, POOL);
    assert_true(full.anonymous >= POOL);
    munmap(pool, POOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRIPT(a_fresh_size_is_not_paired_with_stale_mappings)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
