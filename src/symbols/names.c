/* Asks each source in turn: the module's runtime, DWARF, the symbol tables, the PLT, and last the
 * unwind entries, which give no name but say where the function starts. */
#include "symbols/names.h"

#include "base/file.h"
#include "base/text/demangle.h"
#include "base/text/escape.h"
#include "symbols/dwarf/cfi.h"
#include "symbols/dwarf/debug_data.h"
#include "symbols/dwarf/frames.h"
#include "symbols/elf/debug_file.h"
#include "symbols/elf/debuginfod.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/twins.h"
#include "unwind/code.h"

#include <inttypes.h>

enum { UNITS_KEPT = 16 };

struct module_names {
    struct debug_file separate, shared, packed;
    struct image *mini_debug;
    struct debug_data data, shared_data;
    struct dwarf_package *package;
    struct dwarf_index *index;
    struct symbol_table symbols;
    range_list extents;
    bool loaded, has_extents;
    enum name_quality quality;
    char *problem;
    struct arena strings; /* of the last answer */
};

void module_set_hurry(struct module_set *set)
{
    set->hurry = true;
}

void module_names_free(struct module_names *state)
{
    if (!state)
        return;
    dwarf_index_free(state->index);
    dwarf_package_free(state->package);
    debug_file_free(&state->packed);
    debug_data_close(&state->data);
    debug_data_close(&state->shared_data);
    debug_file_free(&state->separate);
    debug_file_free(&state->shared);
    image_free(state->mini_debug);
    symbol_table_free(&state->symbols);
    ARRAY_FREE(state->extents);
    arena_free(&state->strings);
    free(state->problem);
    free(state);
}

/* Takes over `text`. The first problem is the one that is told. */
static void note_problem(struct module_names *state, char *text)
{
    if (state->problem)
        free(text);
    else
        state->problem = text;
}

static void open_dwarf(struct module *module, const struct image *image, const char *path)
{
    struct module_names *state = module->names;

    if (!image_has_debug(image, ".debug_info"))
        return;
    if (!debug_data_open(&state->data, image, DEBUG_FOR_NAMES)) {
        note_problem(state, xasprintf("the debug data in %s is damaged or over 4 GiB, so there "
                                      "are no lines: build or install it again",
                                      path));
        return;
    }
    state->shared = debug_file_find_shared(module, image, path);
    if (state->shared.image &&
        debug_data_open(&state->shared_data, state->shared.image, DEBUG_FOR_NAMES))
        dwarf_setalt(state->data.dwarf, state->shared_data.dwarf);
    else if (image_section(image, ".gnu_debugaltlink"))
        note_problem(state, xasprintf("the file that %s shares with others (dwz) is missing, so "
                                      "inlined functions may be too: install its debug package",
                                      path));
    if (image_has_debug(image, ".debug_addr"))
        state->packed = debug_file_find_package(module, path);
    if (state->packed.image)
        state->package = dwarf_package_new(state->packed.image, &state->data);
    state->index = dwarf_index_new(state->data.dwarf, state->package, module->image->first_code);
}

static void load(struct module *module)
{
    struct module_names *state = module->names;
    const struct image *image = module->image;
    const char *path = module->identity.path;

    state->loaded = true;
    if (!image_has_debug(image, ".debug_info"))
        state->separate = debug_file_find(module, true);
    if (state->separate.image) {
        open_dwarf(module, state->separate.image, state->separate.path);
        symbol_table_add(&state->symbols, state->separate.image);
    } else {
        open_dwarf(module, image, path);
    }
    symbol_table_add(&state->symbols, image);
    if (!state->symbols.is_full && (state->mini_debug = image_mini_debug(image)))
        symbol_table_add(&state->symbols, state->mini_debug);
    ranges_sort(&state->symbols.ranges);

    state->quality = state->index             ? NAMES_DEBUG
                     : state->symbols.is_full ? NAMES_SYMBOLS
                                              : NAMES_EXPORTED;
    if (state->index || state->separate.image)
        return;
    if (state->separate.mismatch)
        note_problem(state, xasprintf("%s is from another build than %s and was ignored: replace "
                                      "it with the matching debug file",
                                      state->separate.mismatch, path));
    if (module->is_copy)
        note_problem(state, xasprintf("%s was deleted or replaced, so only its exported names are "
                                      "known: keep it in place while profiling",
                                      path));
    if (debuginfod_problem(module->set->debuginfod))
        note_problem(state, xstrdup(debuginfod_problem(module->set->debuginfod)));
}

static const range_list *extents_of(struct module *module)
{
    struct module_names *state = module->names;
    const struct section *table = image_section(module->image, ".eh_frame");
    struct debug_data frames = {0};

    if (state->has_extents)
        return &state->extents;
    if (table)
        cfi_add_extents(module->image, table->bytes, table->address, &state->extents);
    if (module->image->is_native && debug_data_open(&frames, module->image, DEBUG_FOR_FRAMES))
        cfi_add_extents(module->image, frames.sections[SECTION_FRAME], 0, &state->extents);
    debug_data_close(&frames);
    ranges_sort(&state->extents);
    state->has_extents = true;
    return &state->extents;
}

static const struct symbol *find_symbol(struct module *module, uint64_t address,
                                        const char *preferred)
{
    static const range_list not_needed;
    const struct symbol_table *symbols = &module->names->symbols;

    return symbol_table_find(
        symbols, ranges_find(&symbols->ranges, address) ? &not_needed : extents_of(module), address,
        preferred);
}

/* Takes over `text`. */
static void set_name(struct module_names *state, struct source_frame *frame, char *text)
{
    frame->function = frame->system_name = arena_copy(&state->strings, text, strlen(text));
    free(text);
}

static void name_by_address(struct module *module, uint64_t start, struct names *names)
{
    set_name(module->names, &names->frames[names->count - 1],
             xasprintf("%s+0x%" PRIx64, path_last_part(module->identity.path), start));
    names->named = false;
}

/* Code outside every unwind entry is named by where that gap begins. */
static uint64_t function_start(struct module *module, uint64_t address)
{
    const range_list *extents = extents_of(module), *symbols = &module->names->symbols.ranges;
    const struct address_range *extent = ranges_find(extents, address);
    const size_t extent_count = ranges_up_to(extents, address);
    const size_t symbol_count = ranges_up_to(symbols, address);
    uint64_t start = MIN(module->identity.start, address);

    if (extent)
        return extent->start;
    if (extent_count)
        start = MAX(start, extents->items[extent_count - 1].end);
    if (symbol_count)
        start = MAX(start, symbols->items[symbol_count - 1].end);
    ARRAY_EACH (section, module->image->sections)
        if (section->flags & SHF_EXECINSTR && section->address <= address)
            start = MAX(start, section->address);
    return start;
}

/* DWARF has the name in the source, but a symbol is better in two cases: it is the public alias of
 * a reserved name, or it is mangled and so spells templates as other functions' names do. */
static void prefer_symbol(struct module *module, uint64_t address, struct source_frame *frame)
{
    struct arena *strings = &module->names->strings;

    if (is_mangled(frame->system_name))
        return;

    const struct symbol *symbol = find_symbol(module, address, frame->function);

    if (symbol && (!*frame->function || *frame->function == '_' || is_mangled(symbol->name))) {
        frame->system_name = plain_symbol(symbol->name, strings);
        frame->function = demangle(frame->system_name, strings);
    }
    /* Rust's units are named anew in each build. */
    if (symbol && symbol->file && !*frame->file && !strstr(symbol->file, "-cgu."))
        frame->home = arena_copy(strings, symbol->file, strlen(symbol->file));
}

/* An inlined function without a name would be a frame that says nothing. */
static void drop_nameless_inlined(struct names *names)
{
    size_t kept = 0;

    for (size_t i = 0; i < names->count; i++)
        if (*names->frames[i].function || i + 1 == names->count)
            names->frames[kept++] = names->frames[i];
    names->count = kept;
}

/* A stub is named for the function that it jumps to. */
static bool name_stub(struct module *module, uint64_t address, struct source_frame *frame)
{
    struct module_names *state = module->names;

    ARRAY_EACH (section, module->image->sections) {
        const struct code table = {section->address, section->bytes.data, section->bytes.size};
        uint64_t resolver = 0;

        if (address - table.address >= table.size || !module->image->is_native ||
            (strncmp(section->name, ".plt", 4) != 0 && strcmp(section->name, ".iplt") != 0))
            continue;

        const uint64_t slot = code_stub_slot(&table, code_stub_start(&table, address));
        const char *name = slot ? image_import(module->image, slot, &resolver) : NULL;
        const struct symbol *chooser = resolver ? find_symbol(module, resolver, NULL) : NULL;

        if (resolver)
            name = chooser ? chooser->name : NULL;
        if (name)
            set_name(state, frame,
                     xasprintf("%s@plt",
                               demangle(plain_symbol(name, &state->strings), &state->strings)));
        return name;
    }
    return false;
}

static void name_by_dwarf(struct module *module, uint64_t address, struct names *names)
{
    struct module_names *state = module->names;
    const struct image *image = state->separate.image ? state->separate.image : module->image;
    const size_t units = dwarf_index_unit_count(state->index);

    if ((state->separate.image && !image_is_intact(image)) ||
        (state->packed.image && !image_is_intact(state->packed.image)) ||
        !dwarf_frames(state->index, address, &state->strings, names))
        return;
    drop_nameless_inlined(names);
    /* A unit is read whole only once, so its pages need not count against Vigil for good. */
    if (dwarf_index_unit_count(state->index) > units && (units + 1) % UNITS_KEPT == 0)
        image_release_debug_pages(image);
    if (dwarf_index_missing_part(state->index) && !state->problem)
        state->problem = xasprintf("%s is missing or from another build, so inlined functions "
                                   "are not shown: keep the .dwo files where they were built, "
                                   "or the .dwp file beside the binary",
                                   dwarf_index_missing_part(state->index));
}

static void clear_frames(struct names *names)
{
    names->frames[0] = (struct source_frame){"", "", ""};
    names->count = 1;
    names->named = true;
    names->is_provisional = false;
}

static void name_from_image(struct module *module, uint64_t address, struct names *names)
{
    struct module_names *state = module->names;

    names->quality = NAMES_UNREADABLE;
    if (module->runtime && module->runtime->names &&
        module->runtime->names(module->code, address, names)) {
        /* The caller reads them outside the guard. */
        for (struct source_frame *frame = names->frames; frame < names->frames + names->count;
             frame++) {
            set_name(state, frame, xstrdup(frame->function));
            frame->file = arena_copy(&state->strings, frame->file, strlen(frame->file));
        }
        return;
    }
    if (!state->loaded)
        load(module);
    names->quality = MAX(names->quality, state->quality);
    if (name_stub(module, address, &names->frames[0]))
        return;
    if (state->index)
        name_by_dwarf(module, address, names);

    struct source_frame *outer = &names->frames[names->count - 1];

    prefer_symbol(module, address, outer);
    if (!*outer->function)
        name_by_address(module, function_start(module, address), names);
    else
        outer->function = name_with_twins(&state->symbols, address, outer->function,
                                          image_dynamic(module->image, DT_SONAME), &state->strings);

    const char *advice = module->runtime ? NULL : runtime_advice_on(outer->function);

    if (advice)
        note_problem(module->names, xasprintf("%s %s", module->identity.path, advice));
}

bool module_names_are_pending(struct module *module, uint64_t elf_address)
{
    return module->runtime->is_pending(module->code, elf_address);
}

/* What is inlined in Vigil's own functions is of no use to a program's author. */
static void mark_own_code(struct module *module, struct names *names)
{
    const char *library = path_last_part(module->identity.path);

    if (!text_starts_with(library, "libvigil.") && !text_starts_with(library, "libvigil-"))
        return;
    names->frames[0] = names->frames[names->count - 1];
    names->frames[0].home = NULL;
    names->count = 1;
    set_name(module->names, &names->frames[0],
             xasprintf(VIGIL_MARK "%s", names->frames[0].function));
}

void module_names(struct module *module, uint64_t elf_address, struct names *names)
{
    struct module_names *state = module->names ? module->names : NEW(struct module_names);
    unsigned guard;

    module->names = state;
    arena_free(&state->strings);
    clear_frames(names);
    if (module->runtime && module->runtime->adopt &&
        module->runtime->names(module->code, elf_address, names))
        return;
    if (module_enter(module, &guard)) {
        name_from_image(module, elf_address, names);
        if (module_leave(module, guard)) {
            mark_own_code(module, names);
            names->problem = state->problem;
            return;
        }
        clear_frames(names);
    }
    name_by_address(module, module->identity.start, names);
    free(state->problem);
    state->problem =
        xasprintf("%s %s, so its functions have no names: keep it in place and "
                  "readable while profiling",
                  module->identity.path,
                  module->damaged ? "was overwritten" : "is gone, replaced or unreadable");
    names->quality = NAMES_UNREADABLE;
    names->problem = state->problem;
}
