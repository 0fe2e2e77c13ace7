/* Zydis decodes; this file keeps of each instruction what it does to control and to the stack. */
#include "unwind/code.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <sys/ucontext.h>

enum { LONGEST_CALL = 7, DIRECT_CALL = 5, STUB_SIZE = 16, SHORT_STUB_SIZE = 8 };

const struct rule frame_pointer_rule = {
    RULE_FRAME_POINTER,
    REGISTER_FP,
    {-2, SAVED_LOST, SAVED_LOST, SAVED_LOST, SAVED_LOST, SAVED_LOST},
    {16},
};

/* REGISTER_COUNT unless it is a whole general register. */
static uint8_t number_of(ZydisRegister name)
{
    static const uint8_t first[] = {REGISTER_AX, REGISTER_CX, REGISTER_DX, REGISTER_BX,
                                    REGISTER_SP, REGISTER_FP, REGISTER_SI, REGISTER_DI};
    const unsigned index = name - ZYDIS_REGISTER_RAX;

    return index < sizeof first ? first[index] : index < 16 ? (uint8_t)index : REGISTER_COUNT;
}

static uint8_t register_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value)
                                                        : REGISTER_COUNT;
}

/* The register of an operand of the form [register + offset]. */
static uint8_t base_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE
               ? number_of(operand->mem.base)
               : REGISTER_COUNT;
}

static void set_effect(struct instruction *out, enum effect effect, uint8_t to, uint8_t from,
                       int64_t amount)
{
    if (to == REGISTER_COUNT || from == REGISTER_COUNT)
        return;
    out->effect = effect;
    out->to = to;
    out->from = from;
    out->amount = amount;
}

static void read_effect(ZydisMnemonic mnemonic, const ZydisDecodedOperand *first,
                        const ZydisDecodedOperand *second, struct instruction *out)
{
    const uint8_t to = register_of(first);
    const bool is_constant = second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const int64_t constant = is_constant ? (int32_t)second->imm.value.s : 0;

    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        out->effect = EFFECT_PUSH;
        out->from = mnemonic == ZYDIS_MNEMONIC_PUSH ? to : REGISTER_COUNT;
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        out->effect = EFFECT_POP;
        out->to = mnemonic == ZYDIS_MNEMONIC_POP ? to : REGISTER_COUNT;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        out->effect = EFFECT_LEAVE;
        break;
    case ZYDIS_MNEMONIC_MOV:
        set_effect(out, EFFECT_MOVE, to, register_of(second), 0);
        set_effect(out, EFFECT_LOAD, to, base_of(second), second->mem.disp.value);
        set_effect(out, EFFECT_STORE, base_of(first), register_of(second), first->mem.disp.value);
        break;
    case ZYDIS_MNEMONIC_LEA:
        set_effect(out, EFFECT_MOVE, to, base_of(second), second->mem.disp.value);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (is_constant)
            set_effect(out, EFFECT_MOVE, to, to,
                       mnemonic == ZYDIS_MNEMONIC_ADD ? constant : -constant);
        else if (to == REGISTER_SP && mnemonic == ZYDIS_MNEMONIC_SUB)
            out->effect = EFFECT_ALLOCATE;
        break;
    case ZYDIS_MNEMONIC_AND:
        if (to == REGISTER_SP && constant < 0)
            set_effect(out, EFFECT_ALIGN, to, to, -constant);
        break;
    default:
        break;
    }
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return FLOW_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return FLOW_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? FLOW_STOP : FLOW_CALL;
    case ZYDIS_CATEGORY_RET: /* Only a plain one leaves the SP where the rules assume. */
        return decoded->opcode == 0xc3 ? FLOW_RETURN : FLOW_STOP;
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
        return FLOW_PADDING;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_INT3 ||
                       decoded->mnemonic == ZYDIS_MNEMONIC_UD2 ||
                       decoded->mnemonic == ZYDIS_MNEMONIC_HLT
                   ? FLOW_STOP
                   : FLOW_NEXT;
    }
}

/* Its target is an entry of a table at a fixed address, or has just had the table's added. */
static bool is_switch(const struct code *code, uint64_t offset, const ZydisDecodedOperand *operand)
{
    enum { ADD_LENGTH = 3, WIDE = 0x48, ADD = 0x01, REGISTERS = 0xc0 };
    const uint8_t *before = code->bytes + offset - ADD_LENGTH;

    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return operand->mem.base == ZYDIS_REGISTER_NONE;
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && offset >= ADD_LENGTH &&
           (before[0] & 0xf8) == WIDE && before[1] == ADD && before[2] >= REGISTERS;
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *out)
{
    const uint64_t offset = address - code->address;
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (offset >= code->size ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code->bytes + offset, code->size - offset,
                                             &decoded, operands)))
        return false;
    *out = (struct instruction){.next = address + decoded.length, .flow = flow_of(&decoded)};
    if (out->flow == FLOW_BRANCH || out->flow == FLOW_JUMP || out->flow == FLOW_CALL) {
        if (operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            out->target = out->next + operands[0].imm.value.u;
        else if (operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                 operands[0].mem.base == ZYDIS_REGISTER_RIP)
            out->slot = out->next + (uint64_t)operands[0].mem.disp.value;
    }
    out->is_switch = out->flow == FLOW_JUMP && is_switch(code, offset, &operands[0]);
    if (out->flow == FLOW_CALL)
        out->written = ~(PRESERVED_MASK | REGISTER_BIT(REGISTER_SP));
    if (out->flow != FLOW_NEXT)
        return true;
    for (size_t i = 0; i < decoded.operand_count; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            out->written |= 1U << number_of(ZydisRegisterGetLargestEnclosing(
                                decoder.machine_mode, operands[i].reg.value));
    read_effect(decoded.mnemonic, &operands[0], &operands[1], out);
    return true;
}

static bool has_bytes(const struct code *code, uint64_t address, const char *bytes, size_t size)
{
    const uint64_t offset = address - code->address;

    return offset < code->size && code->size - offset >= size &&
           memcmp(code->bytes + offset, bytes, size) == 0;
}

#define HAS_BYTES(code, address, literal) has_bytes(code, address, literal, sizeof(literal) - 1)

bool code_call_before(const struct code *code, uint64_t address, struct instruction *call)
{
    if (HAS_BYTES(code, address - DIRECT_CALL, "\xe8") &&
        code_decode(code, address - DIRECT_CALL, call) && call->target - code->address < code->size)
        return true;
    /* Longest first: the end of a long call may look like a short one. */
    for (uint64_t start = address - LONGEST_CALL; start != address - 1; start++)
        if (HAS_BYTES(code, start, "\xff") && code_decode(code, start, call) &&
            call->flow == FLOW_CALL && call->next == address)
            return true;
    return false;
}

/* The SP points at a ucontext_t. */
#define IN_CONTEXT(name)                                                                      \
    {                                                                                         \
        (const struct operation[]){                                                           \
            {OP_REGISTER, REGISTER_SP, offsetof(ucontext_t, uc_mcontext.gregs[REG_##name])}}, \
            1, true                                                                           \
    }

static const struct general_rule signal_return = {
    IN_CONTEXT(RSP),
    {IN_CONTEXT(RAX), IN_CONTEXT(RDX), IN_CONTEXT(RCX), IN_CONTEXT(RBX), IN_CONTEXT(RSI),
     IN_CONTEXT(RDI), IN_CONTEXT(RBP), IN_CONTEXT(RSP), IN_CONTEXT(R8), IN_CONTEXT(R9),
     IN_CONTEXT(R10), IN_CONTEXT(R11), IN_CONTEXT(R12), IN_CONTEXT(R13), IN_CONTEXT(R14),
     IN_CONTEXT(R15), IN_CONTEXT(RIP)},
    true,
};

static bool is_in_signal_return(const struct code *code, uint64_t address)
{
    /* From the byte before it to the one after its system call. */
    for (uint64_t start = address - 9; start != address + 2; start++)
        if (HAS_BYTES(code, start, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") ||
            (address - start + 1 <= 8 && HAS_BYTES(code, start, "\xb8\x0f\0\0\0\x0f\x05")))
            return true;
    return false;
}

/* After clone, the new thread branches off, clears its frame pointer and calls its function. musl
 * has no table for that, and the sanitizers have a wrong one. valgrind clears nothing, but passes
 * the result to exit. */
static bool is_first_call_of_thread(const struct code *code, uint64_t address)
{
    enum { LONGEST_WAY = 32 };
    uint64_t start = address;
    struct instruction step;
    bool has_branched = false;
    bool is_marked = HAS_BYTES(code, address + 1, "\x48\x89\xc7\x48\xc7\xc0\x3c\0\0\0\x0f\x05");

    while (!HAS_BYTES(code, start, "\x0f\x05"))
        if (address - --start > LONGEST_WAY)
            return false;
    for (; start <= address && code_decode(code, start, &step); start = step.next) {
        if (step.flow > FLOW_BRANCH)
            return is_marked && step.flow == FLOW_CALL && !step.target && step.next == address + 1;
        has_branched |= step.flow == FLOW_BRANCH;
        is_marked |= has_branched &&
                     (HAS_BYTES(code, start, "\x31\xed") || HAS_BYTES(code, start, "\x48\x31\xed"));
    }
    return false;
}

bool code_known_rule(const struct code *code, uint64_t address, struct rule *rule)
{
    const uint64_t next = address + (HAS_BYTES(code, address + 1, "\xf3\x0f\x1e\xfa") ? 5 : 1);

    if (is_in_signal_return(code, address)) {
        *rule = (struct rule){RULE_GENERAL, .general = &signal_return};
        return true;
    }
    if (is_first_call_of_thread(code, address)) {
        *rule = (struct rule){RULE_OUTERMOST};
        return true;
    }
    /* glibc's __start_context: mov %rbx,%rsp; mov (%rsp),%rdi */
    *rule = (struct rule){RULE_PLANTED};
    return HAS_BYTES(code, next, "\x48\x89\xdc\x48\x8b\x3c\x24");
}

struct rule code_trampoline_rule(const uint8_t bytes[TRAMPOLINE_END_SIZE])
{
    return memcmp(bytes, "\x48\x83\xc4\x08\xc3", TRAMPOLINE_END_SIZE) == 0 /* add $8,%rsp; ret */
               ? (struct rule){RULE_INFERRED, REGISTER_SP, .cfa_offset = 16}
               : (struct rule){RULE_FRAME_POINTER};
}

uint64_t code_stub_start(const struct code *code, uint64_t address)
{
    const uint64_t offset = address - code->address, near = address - offset % SHORT_STUB_SIZE;

    return HAS_BYTES(code, near, "\xff\x25") ? near : address - offset % STUB_SIZE;
}
