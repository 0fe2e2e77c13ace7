/* The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime. For each
 * function there are run-length tables from PC to a value: the frame's size, the file, the line,
 * and the index of the innermost inlined call. */
#include "runtime/go/table.h"

#include "arch/go.h"
#include "base/buffer.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

/* In words. */
enum {
    HEADER_COUNT = 1,
    HEADER_NAMES = 4,
    HEADER_UNITS,
    HEADER_FILES,
    HEADER_VALUES,
    HEADER_FUNCS
};
enum { MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_FIRST_DATA = 38, MODULE_LAST_DATA = 48 };

/* In bytes. From Go 1.20 the start line lies at FUNCTION_REST, and the rest 4 bytes later. */
enum {
    FUNCTION_NAME = 4,
    FUNCTION_FRAME_SIZES = 16,
    FUNCTION_FILES = 20,
    FUNCTION_LINES = 24,
    FUNCTION_TABLE_COUNT = 28,
    FUNCTION_UNIT = 32,
    FUNCTION_REST = 36,
};
enum {
    TABLE_INLINED = 2,
    DATA_INLINED = 3,
    DATA_WRAPPED = 7,
    FLAG_OUTERMOST = 1,
    FLAG_WRITES_SP = 2
};

struct function {
    struct bytes record, tables; /* `tables`: the offsets of further tables, then of its data */
    uint64_t entry;
    uint8_t flags, data_count;
};

static bool is_header(struct bytes bytes)
{
    const uint32_t magic = bytes_u32(bytes, 0);

    /* Then two zeros, the unit of PC steps, and the size of a pointer. */
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
           bytes_u32(bytes, 4) == (8U << 24 | (uint32_t)go_convention.pc_step << 16);
}

bool image_is_go(const struct image *image)
{
    return image_section(image, ".go.buildinfo") || image_section(image, ".gopclntab");
}

/* An outside linker may merge the table into another section. */
static uint64_t find_header(const struct image *image)
{
    if (!image_is_go(image))
        return 0;
    ARRAY_EACH (section, image->sections)
        if (strstr(section->name, ".gopclntab") && is_header(section->bytes))
            return section->address;

    const struct section *merged = image_section(image, ".data.rel.ro");

    for (size_t at = 0; merged && at < merged->bytes.size; at += 8)
        if (is_header(bytes_from(merged->bytes, at)))
            return merged->address + at;
    return 0;
}

struct bytes go_relocations(const struct image *image)
{
    const struct section *table = image_section(image, ".rela.dyn");

    if (!table)
        table = image_section(image, ".rela");
    return table ? table->bytes : (struct bytes){0};
}

/* The other half of the relocation that has this place, or else this value. */
static uint64_t relocated(const struct image *image, uint64_t place, uint64_t value)
{
    const struct bytes table = go_relocations(image);
    Elf64_Rela entry;

    for (size_t at = 0; bytes_read(table, at, &entry, sizeof entry); at += sizeof entry)
        if (place ? entry.r_offset == place : (uint64_t)entry.r_addend == value)
            return place ? (uint64_t)entry.r_addend : entry.r_offset;
    return 0;
}

/* Some linkers leave a position-independent program's pointers zero in the file. */
static uint64_t pointer_at(const struct image *image, uint64_t base, unsigned word)
{
    const uint64_t value = bytes_u64(image_at(image, base), word * 8);

    return value ? value : relocated(image, base + word * 8, 0);
}

/* runtime.firstmoduledata starts with pointers to the header and to the names. */
static uint64_t find_module_data(const struct image *image, uint64_t header, uint64_t names)
{
    static const char *const homes[] = {".go.module", ".noptrdata", ".data"};

    for (size_t i = 0; i < COUNT(homes); i++) {
        const struct section *section = image_section(image, homes[i]);

        for (size_t at = 0; section && at < section->bytes.size; at += 8)
            if (bytes_u64(section->bytes, at) == header &&
                bytes_u64(section->bytes, at + MODULE_NAMES * 8) == names)
                return section->address + at;
    }

    const uint64_t place = relocated(image, 0, header);

    return place && pointer_at(image, place, MODULE_NAMES) == names ? place : 0;
}

/* The index holds pairs of an entry and a record's offset, and ends with the end of the text. */
static bool find_function(const struct go_table *table, uint64_t address, struct function *function)
{
    const uint64_t offset = address - table->text;
    uint64_t low = 0, high = table->function_count;

    if (!high || offset < bytes_u32(table->functions, 0) ||
        offset >= bytes_u32(table->functions, high * 8))
        return false;
    while (high - low > 1) {
        const uint64_t middle = low + (high - low) / 2;

        if (bytes_u32(table->functions, middle * 8) <= offset)
            low = middle;
        else
            high = middle;
    }

    const size_t rest = FUNCTION_REST + 4 * table->has_start_lines;

    function->entry = table->text + bytes_u32(table->functions, low * 8);
    function->record = bytes_from(table->functions, bytes_u32(table->functions, low * 8 + 4));
    function->flags = (uint8_t)(bytes_u32(function->record, rest) >> 8);
    function->data_count = (uint8_t)(bytes_u32(function->record, rest) >> 24);
    function->tables = bytes_from(function->record, rest + 4);
    return bytes_u32(function->record, FUNCTION_FRAME_SIZES) != 0; /* C code has none. */
}

/* -1 if the table does not cover the address. */
static int32_t value_at(const struct go_table *table, const struct function *function,
                        uint32_t offset, uint64_t address)
{
    const struct bytes runs = bytes_from(table->values, offset);
    struct cursor cursor = cursor_over(runs.data, runs.size);
    uint32_t value = UINT32_MAX;

    for (uint64_t end = function->entry; offset && !cursor.failed;) {
        const uint32_t zigzag = (uint32_t)cursor_varint(&cursor);

        if (!zigzag && end != function->entry)
            break;
        value += -(zigzag & 1) ^ zigzag >> 1;
        end += cursor_varint(&cursor) * go_convention.pc_step;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

static int32_t field_at(const struct go_table *table, const struct function *function, size_t field,
                        uint64_t address)
{
    return value_at(table, function, bytes_u32(function->record, field), address);
}

/* The runtime plants the entry of a function as a return address, which the unwinder then looks up
 * less one, in the padding of the function before. */
static bool find_code(const struct go_table *table, uint64_t *address, struct function *function)
{
    if (!find_function(table, *address, function))
        return false;
    return field_at(table, function, FUNCTION_FRAME_SIZES, *address) != -1 ||
           (find_function(table, ++*address, function) && function->entry == *address);
}

static const char *name_of(const struct go_table *table, const struct function *function)
{
    return bytes_text(table->names, bytes_u32(function->record, FUNCTION_NAME));
}

const char *go_table_unwrapped(const struct go_table *table, uint64_t address)
{
    struct function function, wrapped;

    if (!find_code(table, &address, &function))
        return "";

    const uint64_t table_count = bytes_u32(function.record, FUNCTION_TABLE_COUNT);
    const uint32_t data = function.data_count > DATA_WRAPPED
                              ? bytes_u32(function.tables, (table_count + DATA_WRAPPED) * 4)
                              : UINT32_MAX;
    const bool is_wrapper =
        data != UINT32_MAX && table->function_data.size &&
        find_function(table, table->text + bytes_u32(table->function_data, data), &wrapped);

    return name_of(table, is_wrapper ? &wrapped : &function);
}

static uint8_t kind_of(const char *name, uint8_t flags)
{
    static const struct {
        const char *name;
        enum rule_kind kind;
    } special[] = {
        /* They abandon the goroutine, which may be running elsewhere by now. */
        {"runtime.mcall", RULE_OUTERMOST},
        {"runtime.morestack", RULE_OUTERMOST},
        {"gogo", RULE_OUTERMOST},
        /* Go's own tracebacks stop here, but a signal frame follows. */
        {"runtime.sigtramp", RULE_CHAINED},
        {"runtime.clone", RULE_CLONE},
        /* It keeps a valid frame on both stacks. */
        {"runtime.cgocallback", RULE_CHAINED},
    };

    /* The program's entry, which jumps to runtime.rt0_go. */
    if (strcmp(name, go_convention.entries[0]) == 0 || strcmp(name, go_convention.entries[1]) == 0)
        return RULE_OUTERMOST;
    if (strcmp(name, "runtime.asyncPreempt") == 0)
        return GO_INJECTED;
    for (size_t i = 0; flags & (FLAG_OUTERMOST | FLAG_WRITES_SP) && i < COUNT(special); i++)
        if (strcmp(name, special[i].name) == 0)
            return special[i].kind;
    if (flags & FLAG_WRITES_SP && !(flags & FLAG_OUTERMOST))
        return strcmp(name, "runtime.asmcgocall") == 0 ? GO_TO_C : GO_SWITCH;
    return flags & FLAG_OUTERMOST ? RULE_OUTERMOST : RULE_CHAINED;
}

bool go_table_rule(const struct go_table *table, uint64_t address, struct rule *rule)
{
    struct function function;

    if (!find_code(table, &address, &function))
        return false;
    *rule = go_frame_rule(kind_of(name_of(table, &function), function.flags),
                          field_at(table, &function, FUNCTION_FRAME_SIZES, address));
    return true;
}

static void set_position(const struct go_table *table, const struct function *function,
                         uint64_t address, struct source_frame *frame)
{
    const int32_t file = field_at(table, function, FUNCTION_FILES, address);
    const uint64_t index = (uint64_t)bytes_u32(function->record, FUNCTION_UNIT) + (uint32_t)file;

    frame->file = file < 0 ? "" : bytes_text(table->files, bytes_u32(table->units, index * 4));
    frame->line = (uint32_t)MAX(field_at(table, function, FUNCTION_LINES, address), 0);
}

/* The offset of the function's inlined calls in `function_data`, or UINT32_MAX. */
static uint32_t tree_of(const struct function *function)
{
    const uint64_t table_count = bytes_u32(function->record, FUNCTION_TABLE_COUNT);

    return table_count <= TABLE_INLINED || function->data_count <= DATA_INLINED
               ? UINT32_MAX
               : bytes_u32(function->tables, (table_count + DATA_INLINED) * 4);
}

/* Where an inlined call has its name; then come the call's PC and the start line. */
static size_t name_field_of(const struct go_table *table)
{
    return table->has_start_lines ? 4 : 12;
}

/* The record of the innermost call inlined at `address`; empty if there is none. */
static struct bytes inlined_call(const struct go_table *table, const struct function *function,
                                 uint64_t address)
{
    const uint32_t tree = tree_of(function);
    const int32_t index =
        tree == UINT32_MAX
            ? -1
            : value_at(table, function, bytes_u32(function->tables, TABLE_INLINED * 4), address);

    return index < 0 ? (struct bytes){0}
                     : bytes_from(table->function_data,
                                  tree + (uint64_t)index * (table->has_start_lines ? 16 : 20));
}

bool go_table_names(const struct go_table *table, uint64_t address, struct names *names)
{
    const size_t name_field = name_field_of(table);
    struct function function;

    if (!find_code(table, &address, &function) || !*name_of(table, &function))
        return false;
    for (names->count = 0;;) {
        struct source_frame *frame = &names->frames[names->count++];
        const struct bytes call = inlined_call(table, &function, address);
        const bool is_last = !call.size || names->count == NAMES_MAX_INLINED;

        frame->home = NULL;
        set_position(table, &function, address, frame);
        frame->function = frame->system_name =
            is_last ? name_of(table, &function)
                    : bytes_text(table->names, bytes_u32(call, name_field));
        frame->start_line = !table->has_start_lines ? 0
                            : is_last               ? bytes_u32(function.record, FUNCTION_REST)
                                                    : bytes_u32(call, name_field + 8);
        if (is_last)
            return true;
        address = function.entry + bytes_u32(call, name_field + 4);
    }
}

uint64_t go_table_inlined_at(const struct go_table *table, uint64_t address)
{
    struct function function;
    const struct bytes call = find_code(table, &address, &function)
                                  ? inlined_call(table, &function, address)
                                  : (struct bytes){0};

    return call.size ? function.entry + bytes_u32(call, name_field_of(table) + 4) : 0;
}

static uint64_t entry_of(const struct go_table *table, uint64_t index)
{
    return table->text + bytes_u32(table->functions, index * 8);
}

uint64_t go_table_function(const struct go_table *table, const char *name, uint64_t *size)
{
    for (uint64_t i = 0; i < table->function_count; i++) {
        const struct function function = {
            bytes_from(table->functions, bytes_u32(table->functions, i * 8 + 4))};

        if (strcmp(name_of(table, &function), name) == 0) {
            *size = entry_of(table, i + 1) - entry_of(table, i);
            return entry_of(table, i);
        }
    }
    return *size = 0;
}

/* Whether the first inlined call of some functions has the start of a name, and a PC within them.
 */
static bool has_sound_trees(const struct go_table *table)
{
    enum { TREES_CHECKED = 32, FUNCTIONS_SEARCHED = 2000 };
    size_t sound = 0;
    struct function function;

    for (uint64_t i = 0;
         i < MIN(table->function_count, FUNCTIONS_SEARCHED) && sound < TREES_CHECKED; i++) {
        if (!find_function(table, entry_of(table, i), &function) ||
            tree_of(&function) == UINT32_MAX)
            continue;

        const struct bytes call = bytes_from(table->function_data, tree_of(&function));
        const uint64_t name = bytes_u32(call, name_field_of(table));

        if (!call.size || (name && *bytes_text(table->names, name - 1)) ||
            !*bytes_text(table->names, name) ||
            function.entry + bytes_u32(call, name_field_of(table) + 4) >= entry_of(table, i + 1))
            return false;
        sound += name != 0;
    }
    return sound > 0;
}

/* Releases move this field under the same magic, so each word near its place is tried. In a build
 * that inlines nothing, it only leads to what `go` statements wrap. */
static void find_function_data(struct go_table *table, const struct image *image, uint64_t module)
{
    const unsigned usual = !table->has_start_lines ? 38 : table->release < 27 ? 40 : 43;
    const struct bytes expected = image_at(image, pointer_at(image, module, usual));

    table->function_data = expected;
    for (unsigned word = MODULE_FIRST_DATA; !has_sound_trees(table); word++) {
        if (word > MODULE_LAST_DATA) {
            table->function_data =
                go_release_is_known(table->release) ? expected : (struct bytes){0};
            return;
        }
        table->function_data = image_at(image, pointer_at(image, module, word));
    }
}

/* After a header of 32 bytes comes the length of a text such as "go1.22.3" or "devel go1.23-...".
 */
static unsigned read_release(const struct image *image)
{
    const struct section *section = image_section(image, ".go.buildinfo");
    char text[33] = "";

    if (section)
        bytes_read(section->bytes, 33, text, sizeof text - 1);

    const char *number = strstr(text, "go1.");

    return number ? (unsigned)MIN(strtoul(number + 4, NULL, 10), 999) : 0;
}

void go_table_open(struct go_table *table, const struct image *image)
{
    const uint64_t address = image->is_native ? find_header(image) : 0;
    const struct bytes header = image_at(image, address);
    const uint64_t names = bytes_u64(header, HEADER_NAMES * 8);
    const uint64_t module = address ? find_module_data(image, address, address + names) : 0;

    table->release = read_release(image);
    if (!module)
        return;
    table->has_start_lines = bytes_u32(header, 0) == MAGIC_1_20;
    table->names = bytes_from(header, names);
    table->units = bytes_from(header, bytes_u64(header, HEADER_UNITS * 8));
    table->files = bytes_from(header, bytes_u64(header, HEADER_FILES * 8));
    table->values = bytes_from(header, bytes_u64(header, HEADER_VALUES * 8));
    table->functions = bytes_from(header, bytes_u64(header, HEADER_FUNCS * 8));
    table->function_count = MIN(bytes_u64(header, HEADER_COUNT * 8), table->functions.size / 8);
    table->text = pointer_at(image, module, MODULE_TEXT);
    find_function_data(table, image, module);
}
