/* The step for rules that need a stack machine: signal frames, PLTs, realigned stacks, longjmp. */
#include "unwind/walk.h"

enum { MACHINE_DEPTH = 16 };

static uint64_t combine(enum operation_code code, uint64_t a, uint64_t b)
{
    switch (code) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHIFT_LEFT:
        return b < 64 ? a << b : 0;
    case OP_SHIFT_RIGHT:
        return b < 64 ? a >> b : 0;
    case OP_EQUAL:
        return a == b;
    case OP_UNEQUAL:
        return a != b;
    case OP_LESS:
        return (int64_t)a < (int64_t)b;
    case OP_AT_MOST:
        return (int64_t)a <= (int64_t)b;
    case OP_GREATER:
        return (int64_t)a > (int64_t)b;
    default:
        return (int64_t)a >= (int64_t)b;
    }
}

static size_t operands_of(const struct operation *operation)
{
    if (operation->code <= OP_CFA)
        return 0;
    if (operation->code == OP_PICK)
        return (uint8_t)operation->operand + 1U;
    return operation->code <= OP_DROP ? 1 : 2;
}

static int evaluate(const struct walk *walk, const struct expression *expression, uint64_t cfa,
                    uint64_t *value)
{
    uint64_t stack[MACHINE_DEPTH + 1] = {0}, *top = stack, word;

    for (size_t i = 0; i < expression->count; i++) {
        const struct operation *operation = &expression->operations[i];
        const size_t depth = (size_t)(top - stack);

        if (depth == MACHINE_DEPTH || depth < operands_of(operation))
            return UNWIND_STUCK;
        switch (operation->code) {
        case OP_CONSTANT:
            *++top = operation->operand;
            break;
        case OP_REGISTER:
            if (!is_known(&walk->registers, operation->number))
                return UNWIND_STUCK;
            *++top = walk->registers.value[operation->number] + operation->operand;
            break;
        case OP_CFA:
            *++top = cfa;
            break;
        case OP_OFFSET:
            *top += operation->operand;
            break;
        case OP_LOAD:
            if (!stack_read(walk->stack, *top, &word))
                return missing(walk, *top);
            *top = operation->operand < 8 ? word & ~(UINT64_MAX << operation->operand * 8) : word;
            break;
        case OP_PICK:
            word = *(top - (uint8_t)operation->operand);
            *++top = word;
            break;
        case OP_DROP:
            top--;
            break;
        case OP_SWAP:
            word = top[0], top[0] = top[-1], top[-1] = word;
            break;
        case OP_UNSUPPORTED:
            return UNWIND_STUCK;
        default:
            top--;
            *top = combine(operation->code, top[0], top[1]);
        }
    }
    *value = *top;
    return top > stack ? STEP_DONE : UNWIND_STUCK;
}

static int restore(const struct walk *walk, const struct expression *expression, uint64_t cfa,
                   unsigned number, struct registers *caller)
{
    const struct registers *own = &walk->registers;
    uint64_t value = 0;
    bool unchanged = !expression->count;

    if (!unchanged) {
        const int outcome = evaluate(walk, expression, cfa, &value);

        if (outcome != STEP_DONE)
            return outcome;
        if (expression->is_address && !stack_read(walk->stack, value, &value)) {
            if (value >= own->value[REGISTER_SP])
                return missing(walk, value);
            unchanged = true; /* Popped already. */
        }
    }
    if (unchanged && !((own->known & PRESERVED_MASK) >> number & 1))
        return UNWIND_STUCK;
    set_register(caller, number, unchanged ? own->value[number] : value);
    return STEP_DONE;
}

int step_general(struct walk *walk, const struct general_rule *rule)
{
    const struct registers *own = &walk->registers;
    struct registers caller = {0};
    uint64_t cfa = 0;
    int outcome = evaluate(walk, &rule->cfa, 0, &cfa);

    if (rule->signal_frame) /* No call comes before a trampoline. */
        walk->result->frames[walk->result->count - 1].position = own->value[REGISTER_PC];
    if (outcome == STEP_DONE && rule->cfa.is_address && !stack_read(walk->stack, cfa, &cfa))
        outcome = missing(walk, cfa);
    if (outcome == STEP_DONE)
        outcome = restore(walk, &rule->registers[REGISTER_PC], cfa, REGISTER_PC, &caller);
    if (outcome != STEP_DONE)
        return outcome;
    caller.value[REGISTER_PC] = unsigned_address(caller.value[REGISTER_PC]);
    set_register(&caller, REGISTER_SP, cfa);
    for (unsigned number = 0; number < REGISTER_PC; number++)
        restore(walk, &rule->registers[number], cfa, number, &caller);

    /* The SP may stay (vfork) or move to another stack (signals), but something has to change. */
    if (caller.value[REGISTER_SP] == own->value[REGISTER_SP] &&
        caller.value[REGISTER_PC] == own->value[REGISTER_PC])
        return UNWIND_STUCK;
    walk->registers = caller;
    walk->interrupted = rule->signal_frame;
    return STEP_DONE;
}
