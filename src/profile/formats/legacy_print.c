#include "profile/formats/legacy_print.h"

#include "profile/load/run.h"

#include <inttypes.h>

static void add_amounts(const int64_t values[HEAP_COLUMNS], struct buffer *out)
{
    buffer_printf(out, "%6" PRId64 ": %8" PRId64 " [%6" PRId64 ": %8" PRId64 "] @",
                  values[INUSE_OBJECTS], values[INUSE_SPACE], values[ALLOC_OBJECTS],
                  values[ALLOC_SPACE]);
}

void legacy_print_heap(const struct profile *heap, struct buffer *out)
{
    int64_t totals[HEAP_COLUMNS];

    for (size_t column = 0; column < HEAP_COLUMNS; column++)
        totals[column] = profile_total(heap, column);
    buffer_add_text(out, "heap profile: ");
    add_amounts(totals, out);
    buffer_add_text(out, " heapprofile\n");
    ARRAY_EACH (sample, heap->samples) {
        add_amounts(sample->values, out);
        /* Readers take each for a return address, and subtract one. */
        for (uint32_t i = 0; i < sample->depth; i++)
            buffer_printf(out, " 0x%08" PRIx64,
                          heap->locations.items[sample->stack[i]].address + 1);
        buffer_add_byte(out, '\n');
    }
    buffer_add_text(out, "\nMAPPED_LIBRARIES:\n");
    ARRAY_EACH (mapping, heap->mappings) {
        const char *path = profile_text(heap, mapping->file);

        buffer_printf(out, "%08" PRIx64 "-%08" PRIx64 " r-xp %08" PRIx64 " 00:00 0 %.*s\n",
                      mapping->start, mapping->limit, mapping->offset, (int)strcspn(path, "\n"),
                      path);
    }
}
