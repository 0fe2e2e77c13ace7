/* Arbitrary registers and stack bytes, unwound with the tables of this program and its libraries.
 */
#include "fuzz.h"

#include "base/file.h"
#include "symbols/address_space.h"

#include <gnu/libc-version.h>
#include <sys/auxv.h>

enum { STACK = 0x10000, JIT_CODE = 0x1000, JIT_SIZE = 0x1000, CHAIN = 4 };

static struct address_space *own_space(bool has_jit)
{
    struct address_space *space = address_space_new(module_set_new());
    struct buffer maps = {0};

    REQUIRE(file_read("/proc/self/maps", 1 << 24, &maps, NULL));
    address_space_map_text(space, getpid(), buffer_text(&maps));
    if (has_jit)
        address_space_map(space, &(struct code_mapping){0, JIT_CODE, JIT_CODE + JIT_SIZE, 0, ""});
    buffer_free(&maps);
    return space;
}

/* Noise ends a walk at once, so a word's top bits may make it an address in code or in the stack.
 * Those are relative, so that an input means the same wherever the code is loaded. */
static uint64_t take_word(struct cursor *in)
{
    const uint64_t word = take_number(in, 8), offset = word & 0xfffff;

    switch (word >> 61) {
    case 1:
        return (uintptr_t)gnu_get_libc_version + offset;
    case 2:
        return (uintptr_t)unwind + offset - 0x80000;
    case 3:
        return STACK + offset % 4096;
    case 4:
        return JIT_CODE + offset % JIT_SIZE;
    case 5:
        return getauxval(offset % 2 ? AT_BASE : AT_SYSINFO_EHDR) + offset / 2 % 0x30000;
    default:
        return word;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct address_space *spaces[2];
    static struct unwound unwound;
    struct cursor in = cursor_over(data, size);
    const uint64_t flags = take_number(&in, 8);
    struct registers registers = {.known = (uint32_t)(flags >> 32)};
    uint64_t chain[CHAIN], elf_address;

    if (!spaces[flags & 1])
        spaces[flags & 1] = own_space(flags & 1);
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        registers.value[i] = take_word(&in);
    for (size_t i = 0; i < CHAIN; i++)
        chain[i] = take_word(&in);

    const size_t length = cursor_left(&in);
    uint8_t *bytes = xcalloc(length, 1);
    const struct stack_copy copy = {flags & 2 ? registers.value[REGISTER_SP] : STACK,
                                    bytes,
                                    length,
                                    chain,
                                    flags & 4 ? CHAIN : 0,
                                    flags & 8,
                                    flags & 16};

    for (size_t at = 0; at + 8 <= length; at += 8)
        memcpy(bytes + at, &(uint64_t){take_word(&in)}, 8);
    unwind(address_space_rules(spaces[flags & 1]), &registers, &copy, &unwound);
    REQUIRE(unwound.count <= UNWIND_MAX_FRAMES && unwound.end <= UNWIND_STUCK);
    for (size_t i = 0; i < unwound.count; i++)
        REQUIRE(address_space_find(spaces[flags & 1], unwound.frames[i].position, &elf_address));
    free(bytes);
    return 0;
}
