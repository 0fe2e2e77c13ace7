/* Go's linker puts the runtime's variables, and every type, in units that are called "runtime". */
#include "runtime/go/layout.h"

#include "symbols/dwarf/debug_data.h"
#include "symbols/elf/debug_file.h"

#include <dwarf.h>
#include <stdio.h>

#define PLACE(field) offsetof(struct go_layout, field)

/* A variable has no member. */
static const struct part {
    const char *name, *member;
    size_t place;
} parts[] = {
    {"runtime.allgptr", NULL, PLACE(goroutines)},
    {"runtime.allglen", NULL, PLACE(goroutine_count)},
    {"runtime.allm", NULL, PLACE(machines)},
    {"runtime.waitReasonStrings", NULL, PLACE(reasons)},
    {"runtime.g", "stack", PLACE(stack)},
    {"runtime.g", "m", PLACE(machine)},
    {"runtime.g", "sched", PLACE(saved)},
    {"runtime.g", "syscallsp", PLACE(call_sp)},
    {"runtime.g", "syscallpc", PLACE(call_pc)},
    {"runtime.g", "atomicstatus", PLACE(status)},
    {"runtime.g", "goid", PLACE(id)},
    {"runtime.g", "waitreason", PLACE(reason)},
    {"runtime.g", "trackingSeq", PLACE(switches)},
    {"runtime.g", "startpc", PLACE(start)},
    {"runtime.gobuf", "sp", PLACE(saved_sp)},
    {"runtime.gobuf", "pc", PLACE(saved_pc)},
    {"runtime.m", "alllink", PLACE(next_machine)},
    {"runtime.m", "procid", PLACE(tid)},
    {"runtime.m", "curg", PLACE(current)},
};

#define ALL_PARTS ((1U << COUNT(parts)) - 1)

static bool is_named(Dwarf_Die *die, const char *wanted)
{
    const char *name = dwarf_diename(die);

    return name && strcmp(name, wanted) == 0;
}

/* Go stores the expression as a plain block, which dwarf_getlocation refuses. */
static bool find_address(Dwarf_Die *variable, uint64_t *address)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;

    return !dwarf_formblock(dwarf_attr(variable, DW_AT_location, &attribute), &block) &&
           bytes_read((struct bytes){block.data, block.length}, 1, address, sizeof *address) &&
           *block.data == DW_OP_addr;
}

static bool find_offset(Dwarf_Die *structure, const char *name, uint64_t *offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Die member;

    for (int end = dwarf_child(structure, &member); !end; end = dwarf_siblingof(&member, &member))
        if (is_named(&member, name))
            return !dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute),
                                    offset);
    return false;
}

static uint64_t count_strings(Dwarf_Die *array)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;

    return dwarf_formref_die(dwarf_attr(array, DW_AT_type, &attribute), &type)
               ? (uint64_t)MAX(dwarf_bytesize(&type), 0) / (2 * sizeof(uint64_t))
               : 0;
}

/* Returns a bit for each part that the entry gave. */
static unsigned read_entry(Dwarf_Die *die, struct go_layout *layout)
{
    const int tag = dwarf_tag(die);
    const char *name =
        tag == DW_TAG_variable || tag == DW_TAG_structure_type ? dwarf_diename(die) : NULL;
    unsigned found = 0;

    for (size_t i = 0; name && i < COUNT(parts); i++) {
        uint64_t *value = (uint64_t *)((char *)layout + parts[i].place);

        if (strcmp(name, parts[i].name) != 0)
            continue;
        if (parts[i].member ? find_offset(die, parts[i].member, value) : find_address(die, value))
            found |= 1U << i;
        if (value == &layout->reasons)
            layout->reason_count = count_strings(die);
    }
    return found;
}

static bool measure(struct go_layout *layout)
{
    const uint64_t offsets[] = {
        layout->stack,
        layout->stack + 8,
        layout->machine,
        layout->saved + layout->saved_sp,
        layout->saved + layout->saved_pc,
        layout->call_sp,
        layout->call_pc,
        layout->status,
        layout->id,
        layout->reason,
        layout->switches,
        layout->start,
    };
    uint64_t last = 0;

    for (size_t i = 0; i < COUNT(offsets); i++)
        last = MAX(last, offsets[i]);
    layout->size = last + 8;
    return last <= GO_LARGEST_OFFSET;
}

static bool read_layout(const struct image *image, struct go_layout *layout)
{
    struct debug_data data = {0};
    Dwarf_Die unit, die;
    unsigned found = 0;

    if (!debug_data_open(&data, image, DEBUG_FOR_TYPES))
        return false;
    for (Dwarf_CU *at = NULL;
         found != ALL_PARTS && !dwarf_get_units(data.dwarf, at, &at, NULL, NULL, &unit, NULL);)
        for (int end = !is_named(&unit, "runtime") || dwarf_child(&unit, &die);
             !end && found != ALL_PARTS; end = dwarf_siblingof(&die, &die))
            found |= read_entry(&die, layout);
    debug_data_close(&data);
    return found == ALL_PARTS && measure(layout);
}

const struct go_layout *module_go_layout(struct module *module)
{
    struct go_file *go = module->code;
    unsigned guard;

    if (!module_enter(module, &guard))
        return NULL;
    if (!go->was_examined && go->table.function_count &&
        !(go->has_layout = read_layout(module->image, &go->layout))) {
        struct debug_file separate = debug_file_find(module, false);

        go->has_layout = read_layout(separate.image, &go->layout);
        debug_file_free(&separate);
    }
    go->was_examined = true;
    return module_leave(module, guard) && go->has_layout ? &go->layout : NULL;
}

const char *module_go_function(struct module *module, uint64_t address)
{
    struct go_file *go = module->code;
    unsigned guard;

    if (!module_enter(module, &guard))
        return NULL;
    snprintf(go->name, sizeof go->name, "%s", go_table_unwrapped(&go->table, address));
    return module_leave(module, guard) && *go->name ? go->name : NULL;
}
