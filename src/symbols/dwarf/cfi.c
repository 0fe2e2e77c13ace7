/* libdw interprets the tables. Its answer for one address is reduced to a plain rule where it can
 * be, and is otherwise translated to the unwinder's own stack machine. */
#include "symbols/dwarf/cfi.h"

#include "base/buffer.h"
#include "base/map.h"

#include <dwarf.h>

enum { MAX_OPERATIONS = 64 };

static struct operation read_register(uint64_t number, uint64_t offset)
{
    return number < REGISTER_COUNT ? (struct operation){OP_REGISTER, (uint8_t)number, offset}
                                   : (struct operation){OP_UNSUPPORTED};
}

static struct operation translate(const Dwarf_Op *op)
{
    static const struct {
        uint8_t atom, code, operand;
    } fixed[] = {
        {DW_OP_call_frame_cfa, OP_CFA},
        {DW_OP_deref, OP_LOAD, 8},
        {DW_OP_dup, OP_PICK, 0},
        {DW_OP_over, OP_PICK, 1},
        {DW_OP_drop, OP_DROP},
        {DW_OP_swap, OP_SWAP},
        {DW_OP_plus, OP_ADD},
        {DW_OP_minus, OP_SUBTRACT},
        {DW_OP_mul, OP_MULTIPLY},
        {DW_OP_and, OP_AND},
        {DW_OP_or, OP_OR},
        {DW_OP_xor, OP_XOR},
        {DW_OP_shl, OP_SHIFT_LEFT},
        {DW_OP_shr, OP_SHIFT_RIGHT},
        {DW_OP_eq, OP_EQUAL},
        {DW_OP_ne, OP_UNEQUAL},
        {DW_OP_lt, OP_LESS},
        {DW_OP_le, OP_AT_MOST},
        {DW_OP_gt, OP_GREATER},
        {DW_OP_ge, OP_AT_LEAST},
    };
    const unsigned atom = op->atom;

    if (atom == DW_OP_plus_uconst)
        return (struct operation){OP_OFFSET, 0, op->number};
    if (atom == DW_OP_bregx || atom == DW_OP_regx)
        return read_register(op->number, atom == DW_OP_bregx ? op->number2 : 0);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        return read_register(atom - DW_OP_breg0, op->number);
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        return (struct operation){OP_CONSTANT, 0, atom - DW_OP_lit0};
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        return (struct operation){OP_CONSTANT, 0, op->number};
    if (atom == DW_OP_deref_size || atom == DW_OP_pick)
        return (struct operation){atom == DW_OP_pick ? OP_PICK : OP_LOAD, 0, op->number};
    for (size_t i = 0; i < COUNT(fixed); i++)
        if (fixed[i].atom == atom)
            return (struct operation){fixed[i].code, 0, fixed[i].operand};
    return (struct operation){OP_UNSUPPORTED};
}

static struct expression translate_all(const Dwarf_Op *ops, size_t count, struct arena *arena)
{
    static const struct operation unsupported = {OP_UNSUPPORTED};

    if (!count)
        return (struct expression){0};
    if (count > MAX_OPERATIONS)
        return (struct expression){&unsupported, 1};

    const bool is_value = ops[count - 1].atom == DW_OP_stack_value;
    struct operation *operations = arena_alloc(arena, count * sizeof *operations);

    for (size_t i = 0; i < count - is_value; i++)
        operations[i] = translate(&ops[i]);
    return (struct expression){operations, (uint32_t)(count - is_value),
                               !is_value && ops[0].atom != DW_OP_regx};
}

/* How the caller's value of one register is found. */
struct location {
    Dwarf_Op room[3], *ops;
    size_t count;
};

static void locate(Dwarf_Frame *frame, int number, struct location *location)
{
    if (dwarf_frame_register(frame, number, location->room, &location->ops, &location->count) != 0)
        location->ops = NULL, location->count = 0;
}

/* Whether the register is unchanged (0), or saved at a near multiple of 8 below the CFA. */
static bool plain_slot(Dwarf_Frame *frame, int number, saved_slot *slot)
{
    struct location at;

    locate(frame, number, &at);
    *slot = 0;
    if (at.count != 2 || at.ops[0].atom != DW_OP_call_frame_cfa ||
        at.ops[1].atom != DW_OP_plus_uconst)
        return at.count == 0;

    const int64_t offset = (int64_t)at.ops[1].number;

    *slot = (saved_slot)(offset / 8);
    return offset < 0 && (int64_t)*slot * 8 == offset;
}

static bool make_plain(Dwarf_Frame *frame, int pc_column, const Dwarf_Op *cfa, size_t cfa_count,
                       struct rule *rule)
{
    struct location sp;
    saved_slot pc_slot;

    locate(frame, REGISTER_SP, &sp);
    if (cfa_count != 1 || cfa->atom != DW_OP_bregx || cfa->number >= REGISTER_COUNT ||
        !plain_slot(frame, pc_column, &pc_slot) ||
        (sp.count && (sp.count != 2 || sp.ops[0].atom != DW_OP_call_frame_cfa ||
                      sp.ops[1].atom != DW_OP_stack_value)))
        return false;
    *rule = (struct rule){RULE_PLAIN, (uint8_t)cfa->number, .cfa_offset = (int64_t)cfa->number2};
    for (size_t i = 0; i < PRESERVED_COUNT; i++)
        if (!plain_slot(frame, preserved_registers[i], &rule->saved[i]))
            return false;
    return (int64_t)pc_slot * 8 == return_offset(rule->saved);
}

static struct rule reduce(Dwarf_Frame *frame, struct arena *arena)
{
    bool signal_frame = false;
    const int pc_column = dwarf_frame_info(frame, NULL, NULL, &signal_frame);
    struct location location;
    struct rule rule;
    Dwarf_Op *cfa;
    size_t cfa_count;

    locate(frame, pc_column, &location);
    if (!location.count && location.ops) /* The return address is undefined. */
        return (struct rule){RULE_OUTERMOST};
    if (dwarf_frame_cfa(frame, &cfa, &cfa_count) != 0 || !cfa_count)
        return (struct rule){RULE_NONE};
    if (!signal_frame && make_plain(frame, pc_column, cfa, cfa_count, &rule))
        return rule;

    struct general_rule *general = arena_alloc(arena, sizeof *general);

    general->signal_frame = signal_frame;
    general->cfa = translate_all(cfa, cfa_count, arena);
    general->cfa.is_address = false;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        locate(frame, number == REGISTER_PC ? pc_column : number, &location);
        general->registers[number] = translate_all(location.ops, location.count, arena);
    }
    if (!general->registers[REGISTER_PC].count && REGISTER_RETURN != (int)REGISTER_PC)
        general->registers[REGISTER_PC] =
            translate_all(&(Dwarf_Op){DW_OP_regx, REGISTER_RETURN}, 1, arena);
    return (struct rule){RULE_GENERAL, .general = general};
}

bool cfi_rule(Dwarf_CFI *table, uint64_t address, struct arena *arena, struct rule *rule)
{
    Dwarf_Frame *frame = NULL;

    if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0)
        return false;
    *rule = reduce(frame, arena);
    free(frame);
    return true;
}

bool cfi_saved_slots(Dwarf_CFI *table, uint64_t address, saved_slot slots[REGISTER_COUNT])
{
    Dwarf_Frame *frame = NULL;
    bool is_plain = table && dwarf_cfi_addrframe(table, address, &frame) == 0;

    for (int number = 0; is_plain && number < REGISTER_COUNT; number++) {
        slots[number] = 0;
        is_plain = REGISTER_BIT(number) & PC_AND_SP || plain_slot(frame, number, &slots[number]);
    }
    free(frame);
    return is_plain;
}

/* libdw does not tell where an entry's function starts, so the two numbers are read here. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, size_t pointer_size)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    const size_t size = encoding % 8 == DW_EH_PE_absptr ? pointer_size : sizes[encoding % 8];
    const void *bytes = cursor_bytes(cursor, size);
    uint64_t value = 0;

    if (!size)
        return cursor_varint(cursor);
    if (bytes)
        memcpy(&value, bytes, size);
    if (encoding & DW_EH_PE_signed && size < 8 && value >> (size * 8 - 1))
        value |= UINT64_MAX << size * 8;
    return value;
}

static uint8_t address_encoding(const Dwarf_CIE *cie, size_t pointer_size)
{
    struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);

    for (const char *letter = cie->augmentation; *letter; letter++) {
        const uint8_t *encoding = strchr("RPL", *letter) ? cursor_bytes(&data, 1) : NULL;

        if (encoding && *letter == 'R')
            return *encoding;
        if (encoding && *letter == 'P')
            read_encoded(&data, *encoding, pointer_size);
    }
    return DW_EH_PE_absptr;
}

void cfi_add_extents(const struct image *image, struct bytes table, uint64_t address,
                     range_list *extents)
{
    const size_t pointer_size = image->is_64_bit ? 8 : 4;
    Elf_Data data = {.d_buf = (void *)table.data, .d_size = table.size};
    struct map encodings = {0}; /* by the offset of their CIE, plus one */
    Dwarf_CFI_Entry entry;

    for (Dwarf_Off at = 0, next = 0;
         table.size &&
         dwarf_next_cfi(image->file.data, &data, address != 0, at, &next, &entry) == 0 && next > at;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_put(&encodings, at, address_encoding(&entry.cie, pointer_size) + 1U);
            continue;
        }

        const uint8_t encoding = (uint8_t)(MAX(map_get(&encodings, entry.fde.CIE_pointer), 1) - 1);
        struct cursor fields = {entry.fde.start, entry.fde.end};
        uint64_t start = read_encoded(&fields, encoding, pointer_size);
        const uint64_t size = read_encoded(&fields, encoding, pointer_size);

        if (encoding & DW_EH_PE_pcrel)
            start += address + (uint64_t)(entry.fde.start - table.data);
        if (!fields.failed && size && start >= image->first_code)
            ARRAY_PUSH(*extents, (struct address_range){start, start + size});
    }
    map_free(&encodings);
}
