#include "symbols/copied_code.h"

#include "symbols/elf/locate.h"
#include "symbols/rules_private.h"

/* Smaller functions are copied as trampolines, which have names of their own. */
enum { COMPARED = 256, SMALLEST_FUNCTION = 24, SOUGHT = 12, MOST_MATCHES = 64 };

static bool process_has(pid_t pid, uint64_t address, const uint8_t *bytes, size_t size)
{
    uint8_t *copy = xmalloc(size);
    const bool is_same = process_read(pid, address, copy, size) && memcmp(copy, bytes, size) == 0;

    free(copy);
    return is_same;
}

static bool is_program(const struct image *image)
{
    ARRAY_EACH (segment, image->segments)
        if (segment->p_type == PT_INTERP)
            return true;
    return !image_section(image, ".dynamic");
}

bool copy_is_in_place(struct module *module, uint64_t bias, pid_t pid, uint64_t address)
{
    const uint64_t start = MAX(address - address % COMPARED, module->identity.start + bias);
    unsigned guard;

    if (address < start || address - bias >= module->identity.end || !module_enter(module, &guard))
        return false;

    const struct bytes own = image_at(module->image, start - bias);
    /* After the process has ended: a library can make way for other code, but a program cannot. */
    const bool is_copy = process_read(pid, address, &(uint8_t){0}, 1)
                             ? own.size && process_has(pid, start, own.data,
                                                       MIN(own.size, COMPARED - start % COMPARED))
                             : is_program(module->image);

    return module_leave(module, guard) && is_copy;
}

static struct address_range search(struct module *module, pid_t pid, uint64_t address,
                                   uint64_t from)
{
    const struct code all = rules_segment(module, module->identity.start);
    const uint8_t *end = all.bytes + all.size, *at = all.bytes;
    uint8_t sought[SOUGHT];

    if (!all.size || !process_read(pid, from, sought, sizeof sought))
        return (struct address_range){0};
    for (int i = 0;
         i < MOST_MATCHES && (at = memmem(at, (size_t)(end - at), sought, sizeof sought));
         i++, at++) {
        const uint64_t bias = from - all.address - (uint64_t)(at - all.bytes);
        const struct code function = rules_function(module, address - bias);
        const uint64_t start = function.address + bias;

        if (function.size >= SMALLEST_FUNCTION &&
            process_has(pid, start, function.bytes, function.size))
            return (struct address_range){start, start + function.size, bias};
    }
    return (struct address_range){0};
}

struct address_range copy_of_function(struct module *module, pid_t pid, uint64_t address)
{
    unsigned guard;

    if (!rules_enter(module, &guard))
        return (struct address_range){0};

    struct address_range found = search(module, pid, address, address);

    if (!found.end) /* The address may be near the function's end. */
        found = search(module, pid, address, address + 1 - SOUGHT);
    return module_leave(module, guard) ? found : (struct address_range){0};
}
