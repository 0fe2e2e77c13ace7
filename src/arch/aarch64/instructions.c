/* Keeps of each instruction what it does to control and to the stack. */
#include "arch/aarch64/encoding.h"
#include "arch/aarch64/primitives.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#define NOP 0xd503201f
#define LANDING_PAD 0xd503245f /* BTI C */

enum { STUB_PAGE = 16, STUB_TARGET = 17, LONGEST_STUB = 6 * WORD_SIZE, CALLEE_SAVED = 0x3ff80000 };

/* The caller's SP is right only where the two words are at the top of the frame, as JITs have them.
 */
const struct rule frame_pointer_rule = {RULE_FRAME_POINTER, REGISTER_FP, {-2, -1}, {16}};

bool read_transfer(uint32_t word, struct transfer *out)
{
    enum { AFTER = 1, BEFORE = 3 };
    const unsigned scale = field(word, 30, 2);
    unsigned mode = 0;

    *out = (struct transfer){.is_vector = field(word, 26, 1), .size = 1U << scale};
    out->is_load = field(word, 22, out->is_vector ? 1 : 2);
    if (matches(word, 0x3a000000, 0x28000000)) {
        out->is_pair = true;
        out->is_load = field(word, 22, 1);
        out->size = out->is_vector ? 4U << scale : 4U << scale / 2;
        out->offset = signed_field(word, 15, 7) * out->size;
        mode = field(word, 23, 2);
    } else if (matches(word, 0x3b000000, 0x39000000)) {
        out->offset =
            (int64_t)field(word, 10, 12) * (out->is_vector && field(word, 23, 1) ? 16 : out->size);
    } else if (matches(word, 0x3b200000, 0x38000000)) {
        out->offset = signed_field(word, 12, 9);
        mode = field(word, 10, 2);
    } else if (matches(word, 0x3fa00000, 0x08800000)) { /* with acquire or release */
        out->is_load = field(word, 22, 1);
    } else {
        return false;
    }
    out->writeback = mode == AFTER || mode == BEFORE ? out->offset : 0;
    out->offset = mode == AFTER ? 0 : out->offset;
    return true;
}

static uint8_t value_register(uint32_t number)
{
    return number == ZERO_OR_SP ? REGISTER_COUNT : (uint8_t)number;
}

static void set_move(struct instruction *out, uint8_t to, uint8_t from, int64_t amount)
{
    out->effect = EFFECT_MOVE;
    out->to = to;
    out->from = from;
    out->amount = amount;
}

static void take_transfer(uint32_t word, const struct transfer *transfer, struct instruction *out)
{
    const uint8_t base = base_register(word), first = value_register(first_register(word));

    out->second = value_register(field(word, 10, 5));
    if (transfer->size == 8 && !transfer->is_vector && base != STUB_PAGE) {
        out->effect = transfer->is_load ? EFFECT_LOAD : EFFECT_STORE;
        out->to = transfer->is_load ? first : base;
        out->from = transfer->is_load ? base : first;
        out->amount = transfer->offset;
        out->is_pair = transfer->is_pair;
        out->writeback = transfer->writeback;
    } else if (transfer->writeback && base == REGISTER_SP) {
        set_move(out, base, base, transfer->writeback);
    }
    if (transfer->is_load && !transfer->is_vector)
        out->written = REGISTER_BIT(first) | (transfer->is_pair ? REGISTER_BIT(out->second) : 0);
    if (transfer->writeback)
        out->written |= REGISTER_BIT(base);
}

static bool writes_first_register(uint32_t word)
{
    if (matches(word, 0x0a000000, 0x08000000)) /* the other loads and stores */
        return !field(word, 26, 1) && field(word, 22, 2);
    return matches(word, 0x1c000000, 0x10000000) || matches(word, 0x0e000000, 0x0a000000) ||
           matches(word, 0xfff00000, 0xd5300000); /* with constants, with registers, and MRS */
}

static void read_effect(uint32_t word, struct instruction *out)
{
    const uint8_t to = first_register(word);
    struct transfer transfer;
    int64_t amount;

    if (read_transfer(word, &transfer)) {
        take_transfer(word, &transfer, out);
        return;
    }
    out->written = writes_first_register(word) ? REGISTER_BIT(value_register(to)) : 0;
    if (adds_constant(word, &amount) && matches(word, 0xa0000000, 0x80000000) && to != STUB_PAGE)
        set_move(out, to, base_register(word), amount);
    else if (matches(word, 0xffe0ffe0, 0xaa0003e0)) /* MOV */
        set_move(out, value_register(to), value_register(field(word, 16, 5)), 0);
    else if (matches(word, 0xffe0001f, 0xcb20001f) || matches(word, 0xff80001f, 0x9200001f))
        out->effect = EFFECT_ALLOCATE;              /* SUB sp, sp, xN; AND sp, xN, #mask */
    else if (matches(word, 0xffe0001f, 0x8b20001f)) /* ADD sp, sp, xN */
        out->written = REGISTER_BIT(REGISTER_SP);
}

/* A stub begins ADRP x16; LDR x17, [x16, #offset]. Returns that address, or 0. */
static uint64_t stub_slot_at(const struct code *code, uint64_t address)
{
    const uint32_t first = word_at(code, address), second = word_at(code, address + WORD_SIZE);
    const uint64_t page = first_register(first) == STUB_PAGE ? page_named(first, address) : 0;

    return page && matches(second, 0xffc003ff, 0xf9400211) ? page + field(second, 10, 12) * 8 : 0;
}

static void read_indirect(const struct code *code, uint64_t address, uint32_t word,
                          struct instruction *out)
{
    enum { JUMP, CALL, RETURN };
    const unsigned kind = field(word, 21, 3), way = base_register(word);
    const uint32_t before = word_at(code, address - WORD_SIZE);

    if (kind == RETURN && way >= REGISTER_LR)
        out->flow = FLOW_RETURN;
    else
        out->flow = kind == CALL ? FLOW_CALL : kind <= RETURN ? FLOW_JUMP : FLOW_STOP;
    out->is_switch = kind == JUMP && matches(before, 0xff00001f, 0x8b000000 | way);
    for (uint64_t back = 3; kind == JUMP && way == STUB_TARGET && back <= 4 && !out->slot; back++)
        out->slot = stub_slot_at(code, address - back * WORD_SIZE);
}

static void set_target(struct instruction *out, enum flow flow, int64_t words)
{
    out->flow = flow;
    out->target = out->next + (uint64_t)(words - 1) * WORD_SIZE;
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *out)
{
    const uint32_t word = word_at(code, address);

    if (address % WORD_SIZE || address - code->address >= code->size)
        return false;
    *out = (struct instruction){.next = address + WORD_SIZE};
    if (matches(word, 0x7c000000, 0x14000000))
        set_target(out, field(word, 31, 1) ? FLOW_CALL : FLOW_JUMP, signed_field(word, 0, 26));
    else if (matches(word, 0xff000000, 0x54000000) || matches(word, 0x7e000000, 0x34000000))
        set_target(out, FLOW_BRANCH, signed_field(word, 5, 19));
    else if (matches(word, 0x7e000000, 0x36000000))
        set_target(out, FLOW_BRANCH, signed_field(word, 5, 14));
    else if (matches(word, 0xfe000000, 0xd6000000))
        read_indirect(code, address, word, out);
    else if (word == SYSTEM_CALL_INSTRUCTION)
        out->written = REGISTER_BIT(REGISTER_RESULT);
    else if (word >> 16 == 0 || matches(word, 0xff000000, 0xd4000000))
        out->flow = FLOW_STOP;
    else if (word == NOP)
        out->flow = FLOW_PADDING;
    else
        read_effect(word, out);
    if (out->flow == FLOW_CALL)
        out->written = ~(CALLEE_SAVED | REGISTER_BIT(REGISTER_SP));
    return true;
}

bool code_call_before(const struct code *code, uint64_t address, struct instruction *call)
{
    return code_decode(code, address - WORD_SIZE, call) && call->flow == FLOW_CALL;
}

/* The SP points at a siginfo_t, and a ucontext_t follows. */
#define IN_CONTEXT(name)                                                                          \
    {                                                                                             \
        (const struct operation[]){{OP_REGISTER, REGISTER_SP,                                     \
                                    sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name)}}, \
            1, true                                                                               \
    }

static const struct general_rule signal_return = {
    IN_CONTEXT(sp),
    {[REGISTER_RESULT] = IN_CONTEXT(regs[REGISTER_RESULT]),
     [REGISTER_FP] = IN_CONTEXT(regs[REGISTER_FP]),
     [REGISTER_LR] = IN_CONTEXT(regs[REGISTER_LR]),
     [REGISTER_SP] = IN_CONTEXT(sp),
     [REGISTER_PC] = IN_CONTEXT(pc)},
    true,
};

static bool is_system_call(const struct code *code, uint64_t address, uint32_t number)
{
    return word_at(code, address) == CHOOSE_CALL(number) &&
           word_at(code, address + WORD_SIZE) == SYSTEM_CALL_INSTRUCTION;
}

bool code_known_rule(const struct code *code, uint64_t address, struct rule *rule)
{
    /* That is the return address, or the PC. */
    const uint64_t at = (address + 1) / WORD_SIZE * WORD_SIZE;
    const uint64_t start = word_at(code, at) == LANDING_PAD ? at + WORD_SIZE : at;
    struct instruction call;
    const bool follows_call = code_call_before(code, at, &call);

    if (is_system_call(code, at, SYS_rt_sigreturn) ||
        is_system_call(code, at - WORD_SIZE, SYS_rt_sigreturn) ||
        is_system_call(code, at - 2 * WORD_SIZE, SYS_rt_sigreturn))
        *rule = (struct rule){RULE_GENERAL, .general = &signal_return};
    else if (follows_call && !call.target && is_system_call(code, at, SYS_exit))
        *rule = (struct rule){RULE_OUTERMOST}; /* clone's call of a thread's function */
    /* glibc's __startcontext: MOV x0, x19; CBNZ x0, over one instruction */
    else if (!follows_call && word_at(code, start) == 0xaa1303e0 &&
             word_at(code, start + WORD_SIZE) == 0xb5000040)
        *rule = (struct rule){RULE_PLANTED};
    else
        return false;
    return true;
}

struct rule code_trampoline_rule(const uint8_t bytes[TRAMPOLINE_END_SIZE])
{
    (void)bytes;
    return (struct rule){RULE_FRAME_POINTER};
}

uint64_t code_stub_start(const struct code *code, uint64_t address)
{
    const uint64_t from = word_at(code, address) == LANDING_PAD ? address + WORD_SIZE : address;

    for (uint64_t at = from; from - at < LONGEST_STUB; at -= WORD_SIZE)
        if (stub_slot_at(code, at))
            return at;
    return address;
}
