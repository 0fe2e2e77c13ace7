/* AArch64 registers, by their DWARF numbers, and its calling convention. */
#ifndef VIGIL_ARCH_AARCH64_REGISTERS_H
#define VIGIL_ARCH_AARCH64_REGISTERS_H

#include <elf.h>
#include <stdint.h>

enum register_number {
    REGISTER_X0,
    REGISTER_X1,
    REGISTER_X28 = 28,
    REGISTER_FP,
    REGISTER_LR,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT
};

enum {
    REGISTER_RESULT = REGISTER_X0,
    REGISTER_RETURN = REGISTER_LR,
    CALL_PUSHES = 0,
    BINDER_PUSHES = 16,
    INSTRUCTION_ALIGNMENT = 4,
    SMALLEST_PAGE = 4096,
    NATIVE_ELF_MACHINE = EM_AARCH64,
    RELOCATION_BY_RESOLVER = R_AARCH64_IRELATIVE,
};

/* In a stopped_thread, these follow the registers. */
enum { SAVED_STATE = REGISTER_COUNT, SAVED_AFTER_CALL, SAVED_THREAD_POINTER };

enum { FIRST_KERNEL_WITH_DEFERRED_TIMERS = 516 };

/* Frames are found from the SP and the FP alone, so x19 to x28 are not followed. gcc saves these
 * two at the far end of a frame. */
typedef int32_t saved_slot;
enum { PRESERVED_COUNT = 2, PRESERVED_FP = 0, PRESERVED_LR = 1 };
static const uint8_t preserved_registers[PRESERVED_COUNT] = {REGISTER_FP, REGISTER_LR};
enum { PRESERVED_MASK = 1 << REGISTER_FP | 1 << REGISTER_LR };

static inline int64_t return_offset(const saved_slot saved[PRESERVED_COUNT])
{
    return (int64_t)saved[PRESERVED_LR] * 8;
}

/* XPACLRI, which does nothing on a processor without pointer authentication. */
static inline uint64_t unsigned_address(uint64_t saved)
{
    register uint64_t address __asm__("x30") = saved;

    __asm__("hint #7" : "+r"(address));
    return address;
}

#endif
