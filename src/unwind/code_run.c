#include "unwind/code_run.h"

enum { MAX_PENDING = 8192 };

struct machine run_begin(uint64_t pc)
{
    struct machine machine = {.pc = pc};

    for (unsigned number = 0; number < REGISTER_PC; number++)
        machine.registers[number] = (struct value){VALUE_SUM, (uint8_t)number};
    return machine;
}

struct value value_plus(struct value value, int64_t amount)
{
    if (amount && (value.kind != VALUE_SUM || llabs(value.offset + amount) > MAX_OFFSET))
        return (struct value){0};
    value.offset += (int32_t)amount;
    return value;
}

const struct value *run_stored_at(const struct machine *machine, struct value place)
{
    for (size_t i = machine->store_count; i-- > 0;)
        if (same(machine->stores[i].place, place))
            return &machine->stores[i].content;
    return NULL;
}

static struct value load(const struct machine *machine, struct value place)
{
    const struct value *stored = run_stored_at(machine, place);

    if (!is_exact(place) || (!stored && machine->store_count == MAX_STORES))
        return (struct value){0};
    return stored ? *stored : (struct value){VALUE_LOADED, place.base, place.offset};
}

static void store(struct machine *machine, struct value place, struct value content)
{
    struct value *old = (struct value *)run_stored_at(machine, place);

    if (old) {
        *old = content;
    } else if (is_exact(place) && machine->store_count < MAX_STORES) {
        machine->stores[machine->store_count].place = place;
        machine->stores[machine->store_count++].content = content;
    }
}

static void pop(struct machine *machine, uint8_t to)
{
    const struct value content = load(machine, machine->registers[REGISTER_SP]);

    machine->registers[REGISTER_SP] = value_plus(machine->registers[REGISTER_SP], 8);
    machine->registers[to] = content;
}

/* Only the saving of a preserved register matters. */
static void save(struct machine *machine, struct value place, uint8_t number)
{
    const struct value value =
        number < REGISTER_PC ? machine->registers[number] : (struct value){0};

    if (is_exact(value) && !value.offset && (uint64_t)PRESERVED_MASK >> value.base & 1)
        store(machine, place, value);
}

void run_execute(struct machine *machine, const struct instruction *step)
{
    struct value *registers = machine->registers, *sp = &registers[REGISTER_SP];
    const struct value from = step->from < REGISTER_PC ? registers[step->from] : (struct value){0};

    machine->pc = step->next;
    switch (step->effect) {
    case EFFECT_MOVE:
        registers[step->to] = value_plus(from, step->amount);
        break;
    case EFFECT_LOAD:
        if (step->writeback)
            registers[step->from] = value_plus(from, step->writeback);
        registers[step->to] = load(machine, value_plus(from, step->amount));
        if (step->is_pair)
            registers[step->second] = load(machine, value_plus(from, step->amount + 8));
        break;
    case EFFECT_STORE:
        save(machine, value_plus(registers[step->to], step->amount), step->from);
        if (step->is_pair)
            save(machine, value_plus(registers[step->to], step->amount + 8), step->second);
        registers[step->to] = value_plus(registers[step->to], step->writeback);
        break;
    case EFFECT_PUSH:
        *sp = value_plus(*sp, -8);
        store(machine, *sp, from);
        break;
    case EFFECT_LEAVE:
        *sp = registers[REGISTER_FP];
        pop(machine, REGISTER_FP);
        break;
    case EFFECT_POP:
        pop(machine, step->to);
        break;
    case EFFECT_ALIGN:
        sp->slack = (uint32_t)MIN(sp->slack + step->amount - 1, (int64_t)DISTANCE_UNBOUNDED);
        break;
    case EFFECT_ALLOCATE:
        sp->slack = DISTANCE_UNBOUNDED;
        break;
    case EFFECT_CLOBBER:
        for (unsigned number = 0; number < REGISTER_PC; number++)
            if (step->written >> number & 1)
                registers[number] = (struct value){0};
    }
}

void run_fork(machine_list *pending, const struct machine *machine, uint64_t pc)
{
    if (pending->count < MAX_PENDING) {
        ARRAY_PUSH(*pending, *machine);
        pending->items[pending->count - 1].pc = pc;
    }
}
