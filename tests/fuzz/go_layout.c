/* The search for a Go runtime's variables and fields. A real program is too large to mutate, so the
 * input is a list of changes to one, near the places that the search reads in it. */
#include "fuzz.h"

#include "runtime/go/layout.h"

enum { MOST_CHANGES = 32 };

static struct image *image;
static ARRAY(struct bytes) places;
static bool is_surveying;

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming): the linker's */
struct bytes __real_image_at(const struct image *of, uint64_t address);
struct bytes __wrap_image_at(const struct image *of, uint64_t address);

struct bytes __wrap_image_at(const struct image *of, uint64_t address)
{
    const struct bytes bytes = __real_image_at(of, address);
    bool is_new = is_surveying && bytes.size >= 8;

    for (size_t i = 0; is_new && i < places.count; i++)
        is_new = places.items[i].data != bytes.data;
    if (is_new)
        ARRAY_PUSH(places, bytes);
    return bytes;
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming) */

/* What is found sizes the buffers that a process is read into. */
static struct go_layout find_layout(unsigned release)
{
    struct go_table table = {0};
    struct go_layout found = {0};

    go_table_open(&table, image);
    table.release = release ? release : table.release;
    go_find_layout(image, &table, &found);

    const uint64_t in_g[] = {found.stack,   found.machine,  found.saved_sp, found.saved_pc,
                             found.call_sp, found.call_pc,  found.status,   found.id,
                             found.reason,  found.switches, found.start,    found.labels};

    for (size_t i = 0; found.has_goroutines && i < COUNT(in_g); i++)
        REQUIRE(in_g[i] < found.size && in_g[i] + 16 <= found.size && found.size < 2048);
    REQUIRE(!found.has_caches ||
            MAX(MAX(found.span_used, found.span_counted), found.span_object_size) < GO_SPAN_SIZE);
    REQUIRE(!found.has_heap || (found.counters_size <= 32 && found.statistics_size < 2048));
    return found;
}

static void survey(void)
{
    REQUIRE((image = image_open(go_program(), &(struct stat){0})));
    REQUIRE(mprotect((void *)image->file.data, image->file.size, PROT_READ | PROT_WRITE) == 0);
    is_surveying = true;
    REQUIRE(find_layout(0).has_heap);
    is_surveying = false;
}

/* A release, and then for each change a place, how far beyond it, and the bits to turn. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    const unsigned release = (unsigned)take_number(&in, 1) % 32;

    if (!image)
        survey();
    for (int is_undoing = 0; is_undoing < 2; is_undoing++) {
        struct cursor changes = in;

        for (size_t count = 0; count < MOST_CHANGES && !changes.failed; count++) {
            const struct bytes place = places.items[take_number(&changes, 2) % places.count];
            const uint64_t beyond = take_number(&changes, 2), bits = take_number(&changes, 8);
            uint8_t *at =
                (uint8_t *)place.data + MIN(beyond % (beyond >> 15 ? 2048 : 72), place.size - 8);

            for (size_t i = 0; i < 8; i++)
                at[i] ^= (uint8_t)(bits >> 8 * i);
        }
        if (!is_undoing)
            find_layout(release);
    }
    return 0;
}
