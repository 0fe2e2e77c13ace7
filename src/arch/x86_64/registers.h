/* x86-64 registers, by their DWARF numbers, and its calling convention. */
#ifndef VIGIL_ARCH_X86_64_REGISTERS_H
#define VIGIL_ARCH_X86_64_REGISTERS_H

#include <elf.h>
#include <stdint.h>

enum register_number {
    REGISTER_AX,
    REGISTER_DX,
    REGISTER_CX,
    REGISTER_BX,
    REGISTER_SI,
    REGISTER_DI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_PC,
    REGISTER_COUNT
};

enum {
    REGISTER_RESULT = REGISTER_AX, /* of a system call */
    REGISTER_RETURN = REGISTER_PC, /* the link register, where there is one */
    CALL_PUSHES = 8,               /* in bytes, on the stack */
    BINDER_PUSHES = 16,            /* what a PLT adds to that on the way to the lazy binder */
    INSTRUCTION_ALIGNMENT = 1,
    SMALLEST_PAGE = 4096,
    NATIVE_ELF_MACHINE = EM_X86_64,
    RELOCATION_BY_RESOLVER = R_X86_64_IRELATIVE,
};

/* From this version, as 100 * major + minor, a CPU timer's signal waits for user mode. */
enum { FIRST_KERNEL_WITH_DEFERRED_TIMERS = 510 };

/* The registers that a function gives back to its caller unchanged. */
typedef int8_t saved_slot; /* where one lies, in words from the CFA */
enum { PRESERVED_COUNT = 6, PRESERVED_FP = 0 };
static const uint8_t preserved_registers[PRESERVED_COUNT] = {
    REGISTER_FP, REGISTER_BX, REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15};
enum {
    PRESERVED_MASK = 1 << REGISTER_FP | 1 << REGISTER_BX | 1 << REGISTER_R12 | 1 << REGISTER_R13 |
                     1 << REGISTER_R14 | 1 << REGISTER_R15
};

/* Where a plain rule has the return address, from the CFA; 0 if it is still in REGISTER_RETURN. */
static inline int64_t return_offset(const saved_slot saved[PRESERVED_COUNT])
{
    (void)saved;
    return -CALL_PUSHES;
}

/* A saved return address without its signature, where a processor signs them. */
static inline uint64_t unsigned_address(uint64_t saved)
{
    return saved;
}

#endif
