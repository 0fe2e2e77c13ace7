/* The innermost frame gets the line table's answer. Each frame outside it gets the place from which
 * the frame inside it was inlined. */
#include "symbols/dwarf/frames.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/text/demangle.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

enum { MAX_SCOPES = 32, MAX_REFERENCES = 8 };

static uint64_t number_of(Dwarf_Attribute *attribute)
{
    Dwarf_Word number;

    return dwarf_formudata(attribute, &number) == 0 ? number : 0;
}

static const char *linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));

    return name ? name
                : dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

/* The entry that stands inside the function's namespace or class. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die next;

    for (int i = 0; i < MAX_REFERENCES &&
                    (dwarf_attr(&die, DW_AT_abstract_origin, &attribute) ||
                     dwarf_attr(&die, DW_AT_specification, &attribute)) &&
                    dwarf_formref_die(&attribute, &next);
         i++)
        die = next;
    return die;
}

static void add_qualified(struct dwarf_index *index, Dwarf_Die *die, int depth, struct arena *arena,
                          struct buffer *text)
{
    const char *mangled = linkage_name(die), *own = dwarf_diename(die);
    Dwarf_Die declaration = declaration_of(*die), scopes[MAX_SCOPES];

    if (mangled && is_mangled(mangled)) {
        buffer_add_text(text, demangle(mangled, arena));
        return;
    }

    const size_t count = dwarf_index_parents(index, &declaration, scopes, MAX_SCOPES);

    for (size_t i = 0; i < count; i++) {
        const int tag = dwarf_tag(&scopes[i]);
        const char *name = dwarf_diename(&scopes[i]);

        if (tag == DW_TAG_lexical_block)
            continue;
        if (tag == DW_TAG_subprogram && depth < MAX_REFERENCES) {
            text->size = 0;
            add_qualified(index, &scopes[i], depth + 1, arena, text);
        } else if (name) {
            buffer_add_text(text, name);
        } else if (tag == DW_TAG_namespace) {
            buffer_add_text(text, "(anonymous namespace)");
        } else {
            buffer_add_text(text, own && strncmp(own, "operator()", 10) == 0 ? "{lambda}"
                                                                             : "{unnamed type}");
        }
        buffer_add_text(text, "::");
    }
    buffer_add_text(text, own ? own : "");
}

static int language_of(Dwarf_Die *die)
{
    Dwarf_Die declaration = declaration_of(*die), unit;

    return dwarf_diecu(&declaration, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

static bool is_c(Dwarf_Die *die)
{
    const int language = language_of(die);

    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == DW_LANG_Mips_Assembler;
}

static void name_function(struct dwarf_index *index, Dwarf_Die *die, struct arena *arena,
                          struct source_frame *frame)
{
    const char *mangled = linkage_name(die), *own = dwarf_diename(die);
    Dwarf_Attribute attribute;

    if (mangled && (is_mangled(mangled) || !own)) {
        frame->system_name = plain_symbol(mangled, arena);
        frame->function = demangle(frame->system_name, arena);
    } else if (!own || is_c(die)) {
        frame->function = frame->system_name = plain_symbol(own ? own : "", arena);
    } else {
        struct buffer text = {0};

        add_qualified(index, die, 0, arena, &text);
        frame->function = frame->system_name = arena_copy(arena, buffer_text(&text), text.size);
        buffer_free(&text);
    }
    frame->start_line = (uint32_t)number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute));
}

/* Drops "./", and "folder/../" where a folder is there to drop. */
static void tidy_path(char *path)
{
    char *const first = path + (*path == '/'), *out = first;

    for (char *rest = first, *part; (part = strsep(&rest, "/"));) {
        const size_t length = strlen(part);

        if (!length || strcmp(part, ".") == 0)
            continue;
        if (strcmp(part, "..") == 0 && out > first &&
            !(out - first >= 3 && memcmp(out - 3, "../", 3) == 0)) {
            for (out--; out > first && out[-1] != '/';)
                out--;
            continue;
        }
        memmove(out, part, length);
        out += length;
        *out++ = '/';
    }
    out[out > first ? -1 : 0] = '\0';
}

static const char *source_path(Dwarf_Die *unit, const char *file, struct arena *arena)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));

    if (!file)
        return "";

    /* libdw has already joined the folder to a file that lies directly in it. */
    const bool whole = *file == '/' || !folder || !*folder ||
                       (strncmp(file, folder, strlen(folder)) == 0 && file[strlen(folder)] == '/');
    char *joined = whole ? xstrdup(file) : xasprintf("%s/%s", folder, file);

    tidy_path(joined);
    file = arena_copy(arena, joined, strlen(joined));
    free(joined);
    return file;
}

static const char *file_of(Dwarf_Attribute *attribute, Dwarf_Die *unit, struct arena *arena)
{
    Dwarf_Files *files;
    Dwarf_Die own_unit;

    if (!attribute || !dwarf_cu_die(attribute->cu, &own_unit, NULL, NULL, NULL, NULL, NULL, NULL))
        return "";
    /* A .dwo file from clang has no list of files; its numbers are those of the skeleton's. */
    if (dwarf_getsrcfiles(&own_unit, &files, NULL) != 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return "";
    return source_path(unit, dwarf_filesrc(files, number_of(attribute), NULL, NULL), arena);
}

/* Rust's names leave out what tells closures apart. gcc says where a lambda is only of its type. */
static const char *home_of(struct dwarf_index *index, Dwarf_Die *function, Dwarf_Die *unit,
                           struct arena *arena)
{
    Dwarf_Die die = *function, declaration = declaration_of(die), scopes[MAX_SCOPES];
    Dwarf_Attribute attribute;

    if (dwarf_hasattr_integrate(&die, DW_AT_external) && language_of(&die) != DW_LANG_Rust)
        return NULL;
    if (!dwarf_hasattr_integrate(&die, DW_AT_decl_line)) {
        const size_t count = dwarf_index_parents(index, &declaration, scopes, MAX_SCOPES);

        if (!count || !dwarf_hasattr(&scopes[count - 1], DW_AT_decl_line))
            return NULL;
        die = scopes[count - 1];
    }

    const char *file =
        file_of(dwarf_attr_integrate(&die, DW_AT_decl_file, &attribute), unit, arena);
    const size_t folders = (size_t)(path_last_part(file) - file);
    const char *slash = folders ? memrchr(file, '/', folders - 1) : NULL;
    const unsigned line =
        (unsigned)number_of(dwarf_attr_integrate(&die, DW_AT_decl_line, &attribute));
    char text[2 * NAME_MAX + 32];

    /* Only gcc gives columns, and they matter only for lambdas. */
    snprintf(text, sizeof text, "%s:%u:%u", slash ? slash + 1 : file, line,
             die.addr == function->addr
                 ? 0
                 : (unsigned)number_of(dwarf_attr(&die, DW_AT_decl_column, &attribute)));
    return arena_copy(arena, text, strlen(text));
}

/* gcc splits a function in two, and may then inline the second part back. That looks like a call
 * to itself from the place where it is declared. */
static bool is_own_part(Dwarf_Die *inner, Dwarf_Die *outer)
{
    static const unsigned pairs[][2] = {{DW_AT_call_line, DW_AT_decl_line},
                                        {DW_AT_call_column, DW_AT_decl_column}};
    Dwarf_Die origin = *inner;
    Dwarf_Attribute attribute;

    if (declaration_of(*inner).addr != declaration_of(*outer).addr ||
        !dwarf_formref_die(dwarf_attr(inner, DW_AT_abstract_origin, &attribute), &origin))
        return false;
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (number_of(dwarf_attr(inner, pairs[i][0], &attribute)) !=
            number_of(dwarf_attr_integrate(&origin, pairs[i][1], &attribute)))
            return false;
    return true;
}

static void drop_own_parts(struct dwarf_place *place)
{
    size_t kept = MIN(place->count, 1);

    for (size_t i = 1; i < place->count; i++)
        if (!is_own_part(&place->scopes[i], &place->scopes[kept - 1]))
            place->scopes[kept++] = place->scopes[i];
    place->count = kept;
}

bool dwarf_frames(struct dwarf_index *index, uint64_t address, struct arena *arena,
                  struct names *names)
{
    struct dwarf_place place;
    Dwarf_Attribute attribute;
    int number = 0;

    if (!dwarf_index_find(index, address, &place))
        return false;
    drop_own_parts(&place);

    Dwarf_Line *line = dwarf_getsrc_die(&place.unit, address);
    const char *file = line ? source_path(&place.unit, dwarf_linesrc(line, NULL, NULL), arena) : "";

    if (line)
        dwarf_lineno(line, &number);
    names->frames[0] = (struct source_frame){"", "", file, (uint32_t)number};
    names->count = MAX(place.count, 1);
    for (size_t i = 0; i < place.count; i++) {
        Dwarf_Die *scope = &place.scopes[place.count - 1 - i];
        struct source_frame *frame = &names->frames[i];

        if (i > 0) {
            frame->file =
                file_of(dwarf_attr(scope + 1, DW_AT_call_file, &attribute), &place.unit, arena);
            frame->line = (uint32_t)number_of(dwarf_attr(scope + 1, DW_AT_call_line, &attribute));
        }
        /* Line 0 marks code that belongs to no one line; its file means nothing. */
        if (!frame->line)
            frame->file = file_of(dwarf_attr_integrate(scope, DW_AT_decl_file, &attribute),
                                  &place.unit, arena);
        name_function(index, scope, arena, frame);
        frame->home = home_of(index, scope, &place.unit, arena);
    }
    return true;
}
