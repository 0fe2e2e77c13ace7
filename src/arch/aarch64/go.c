#include "arch/go.h"

#include "arch/aarch64/encoding.h"
#include "base/clock.h"

/* The assembler's own, through which it reaches a variable. */
enum { SCRATCH_REGISTER = 27 };

const struct go_convention go_convention = {
    REGISTER_X28, REGISTER_X1, WORD_SIZE, {"_rt0_arm64_linux", "main"}};

/* The constant of a logical instruction: a run of ones, rotated and repeated. */
static uint32_t bit_pattern(uint32_t word)
{
    const unsigned shape = field(word, 22, 1) << 6 | (~field(word, 10, 6) & 63);
    const unsigned size = shape > 1 ? 1U << (31 - __builtin_clz(shape)) : 64;
    const unsigned ones = field(word, 10, 6) % size + 1, rotation = field(word, 16, 6);
    uint32_t pattern = 0;

    for (unsigned bit = 0; bit < 32; bit++)
        pattern |= (uint32_t)((bit + rotation) % size < ones) << bit;
    return pattern;
}

static struct go_use constant_in(uint32_t word)
{
    const uint32_t half = (uint32_t)((uint64_t)field(word, 5, 16) << 16 * field(word, 21, 2));
    int64_t amount;

    if (adds_constant(word, &amount) && base_register(word) != ZERO_OR_SP)
        return (struct go_use){GO_COUNTS, (uint32_t)(amount < 0 ? -amount : amount)};
    if (matches(word, 0x3f800000, 0x12800000)) /* MOVN and MOVZ */
        return (struct go_use){GO_COUNTS, field(word, 30, 1) ? half : ~half};
    if (matches(word, 0x1f800000, 0x12000000))
        return (struct go_use){GO_COUNTS, bit_pattern(word)};
    return (struct go_use){0};
}

/* An address takes an ADRP and perhaps an ADD, and the next instruction may go through it. Returns
 * how many words that is. */
static size_t read_reference(const struct code *code, uint64_t at, struct go_use uses[2])
{
    const uint32_t first = word_at(code, at);
    const uint8_t holder = first_register(first);
    uint64_t address = page_named(first, at);
    uint32_t next = word_at(code, at + WORD_SIZE);
    struct transfer transfer;
    size_t length = 1;
    int64_t amount;
    bool points = false;

    if (adds_constant(next, &amount) && base_register(next) == holder) {
        address += (uint64_t)amount;
        points = first_register(next) != SCRATCH_REGISTER;
        next = word_at(code, at + ++length * WORD_SIZE);
    }
    /* Of the instructions that need an address of their own, only an atomic load is a plain use. */
    if (!read_transfer(next, &transfer) || base_register(next) != holder ||
        (points && !matches(next, 0x3fe00000, 0x08c00000))) {
        uses[0] = (struct go_use){GO_POINTS, address};
        return length;
    }
    uses[0] = (struct go_use){transfer.is_load ? GO_LOADS : GO_STORES,
                              address + (uint64_t)transfer.offset};
    if (transfer.is_pair)
        uses[1] = (struct go_use){uses[0].kind, uses[0].value + transfer.size};
    return length + 1;
}

size_t go_find_uses(const struct code *function, struct go_use *uses, size_t room)
{
    struct instruction step;
    size_t count = 0;

    for (uint64_t at = function->address; count < room && code_decode(function, at, &step);
         at = step.next) {
        const uint32_t word = word_at(function, at);
        struct go_use found[2] = {constant_in(word)};

        if (page_named(word, at))
            step.next = at + read_reference(function, at, found) * WORD_SIZE;
        else if (step.flow == FLOW_CALL && step.target)
            found[0] = (struct go_use){GO_CALLS, step.target};
        for (size_t i = 0; i < 2 && found[i].kind && count < room; i++)
            uses[count++] = found[i];
    }
    return count;
}

/* The return address is at the SP, and the caller's frame pointer just below. */
struct rule go_frame_rule(enum rule_kind kind, int64_t size)
{
    const saved_slot bottom = size > 0 && size <= INT32_MAX ? (saved_slot)(-size / 8) : 0;

    return (struct rule){kind, REGISTER_SP, {bottom ? bottom - 1 : 0, bottom}, {size}};
}

uint64_t go_ticks(void)
{
    return clock_now();
}
