#include "arch/go.h"

#include <Zydis/Zydis.h>

const struct go_convention go_convention = {
    REGISTER_R14, REGISTER_BX, 1, {"_rt0_amd64_linux", "_rt0_amd64"}};

/* vfork has popped its return address into a register. */
static const struct general_rule in_vfork = {
    .cfa = {(const struct operation[]){{OP_REGISTER, REGISTER_SP}}, 1},
    .registers[REGISTER_PC] = {(const struct operation[]){{OP_REGISTER, REGISTER_R12}}, 1},
};

struct rule go_frame_rule(enum rule_kind kind, int64_t size)
{
    if (size == -CALL_PUSHES)
        return (struct rule){RULE_GENERAL, .general = &in_vfork};
    /* Go preserves only the frame pointer, which is the first word of any frame. */
    return (struct rule){
        kind,
        REGISTER_SP,
        {size > 0 ? -2 : 0, SAVED_LOST, SAVED_LOST, SAVED_LOST, SAVED_LOST, SAVED_LOST},
        {size + CALL_PUSHES},
    };
}

uint64_t go_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static struct go_use use_in(const ZydisDecodedInstruction *instruction,
                            const ZydisDecodedOperand *operand, uint64_t next)
{
    const bool is_lea = instruction->mnemonic == ZYDIS_MNEMONIC_LEA;

    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operand->imm.is_relative)
        return (struct go_use){GO_COUNTS, (uint32_t)operand->imm.value.u};
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
        return (struct go_use){GO_CALLS, next + operand->imm.value.u};
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return (struct go_use){0};
    /* LEA is also how a constant is added. */
    if (operand->mem.base != ZYDIS_REGISTER_RIP)
        return (struct go_use){is_lea && operand->mem.base != ZYDIS_REGISTER_RSP ? GO_COUNTS : 0,
                               (uint32_t)operand->mem.disp.value};
    return (struct go_use){is_lea                                               ? GO_POINTS
                           : operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? GO_STORES
                                                                                : GO_LOADS,
                           next + (uint64_t)operand->mem.disp.value};
}

size_t go_find_uses(const struct code *function, struct go_use *uses, size_t room)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    size_t count = 0;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t at = 0;
         at < function->size && count < room &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, function->bytes + at, function->size - at,
                                             &instruction, operands));) {
        at += instruction.length;
        for (size_t i = 0; i < instruction.operand_count_visible && count < room; i++) {
            uses[count] = use_in(&instruction, &operands[i], function->address + at);
            count += uses[count].kind != 0;
        }
    }
    return count;
}
