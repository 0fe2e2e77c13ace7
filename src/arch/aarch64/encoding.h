/* The fields of AArch64's instructions. Each is one word, so no library is needed to find them. */
#ifndef VIGIL_ARCH_AARCH64_ENCODING_H
#define VIGIL_ARCH_AARCH64_ENCODING_H

#include "unwind/code.h"

#include <string.h>

enum { WORD_SIZE = 4, ZERO_OR_SP = 31 };

#define CHOOSE_CALL(number) (0xd2800008 | (number) << 5) /* MOV x8, #number */

/* 0, which is no instruction, outside the code. */
static inline uint32_t word_at(const struct code *code, uint64_t address)
{
    const uint64_t offset = address - code->address;
    uint32_t word = 0;

    if (address % WORD_SIZE == 0 && offset < code->size && code->size - offset >= WORD_SIZE)
        memcpy(&word, code->bytes + offset, WORD_SIZE);
    return word;
}

static inline bool matches(uint32_t word, uint32_t mask, uint32_t value)
{
    return (word & mask) == value;
}

static inline uint32_t field(uint32_t word, unsigned lowest, unsigned width)
{
    return word >> lowest & ((1U << width) - 1);
}

static inline int64_t signed_field(uint32_t word, unsigned lowest, unsigned width)
{
    return (int64_t)(field(word, lowest, width) ^ 1U << (width - 1)) - (INT64_C(1) << (width - 1));
}

static inline uint8_t first_register(uint32_t word)
{
    return (uint8_t)field(word, 0, 5);
}

static inline uint8_t base_register(uint32_t word)
{
    return (uint8_t)field(word, 5, 5);
}

/* The page that an ADRP at `address` names, or 0 if it is something else. */
static inline uint64_t page_named(uint32_t word, uint64_t address)
{
    const int64_t pages = signed_field(word, 5, 19) * 4 + field(word, 29, 2);

    return matches(word, 0x9f000000, 0x90000000) ? (address / 4096 + (uint64_t)pages) * 4096 : 0;
}

/* For ADD and SUB with a constant, of either width, with or without flags. */
static inline bool adds_constant(uint32_t word, int64_t *amount)
{
    *amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
    *amount = field(word, 30, 1) ? -*amount : *amount;
    return matches(word, 0x1f800000, 0x11000000);
}

/* A load or a store at a register plus a constant. */
struct transfer {
    bool is_load, is_pair, is_vector;
    unsigned size; /* of each register, in bytes */
    int64_t offset, writeback;
};

bool read_transfer(uint32_t word, struct transfer *transfer);

#endif
