/* A JIT compiler's jit-PID.dump, which arrives in two parts. */
#include "fuzz.h"

#include "runtime/jit/name_file.h"
#include "runtime/jit/spelling.h"

enum { MOST_ASKED = 256 };

static void ask(const struct announcements *all)
{
    holder_list holders = {0};
    struct arena strings = {0};

    for (size_t i = 0; i < all->links.count; i += 1 + all->links.count / MOST_ASKED) {
        const struct announcement *asked = all->links.items[i].announcement;
        const uint64_t address = asked->start + asked->size - 1;
        bool is_among = false;

        announcements_at(all, address, &holders);
        ARRAY_EACH (holder, holders) {
            REQUIRE(address - (*holder)->start < (*holder)->size);
            is_among |= *holder == asked;
        }
        REQUIRE(is_among && asked->earliest <= asked->latest);
        REQUIRE(holder_during(&holders, asked->latest, asked->latest) < (ptrdiff_t)holders.count);
        REQUIRE(*spelling_parse(asked->name, &strings).function);
    }
    ARRAY_FREE(holders);
    arena_free(&strings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct name_file file = {.folder = -1, .fd = file_holding(data, size / 2), .is_dump = true};
    struct announcements all = {0};

    name_file_read(&file, &all);
    REQUIRE(write(file.fd, data + size / 2, size - size / 2) >= 0);
    name_file_read(&file, &all);
    ask(&all);
    name_file_end(&file);
    announcements_free(&all);
    return 0;
}
