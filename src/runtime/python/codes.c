#include "runtime/python/codes.h"

#include "base/text/escape.h"
#include "capture/stacks/namer.h"

/* For a program that makes new code without end. Beyond it, frames are shown as unknown. */
enum { LARGEST_SIZE = 256 << 20, MOST_REMEMBERED_LINES = 1 << 18 };

struct code {
    uint32_t function; /* 0 if it is not shown */
    uint32_t first_line, table_size;
    uint8_t table[];
};

void codes_free(struct codes *codes)
{
    map_free(&codes->by_id);
    map_free(&codes->lines);
    arena_free(&codes->arena);
    scopes_free(&codes->scopes);
}

/* Python keeps a byte of a file's name that is not UTF-8 as a lone surrogate. */
static void add_character(struct buffer *text, uint32_t point)
{
    enum { ESCAPES = 0xdc00, LAST = 0x10ffff };
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};

    if (point < 0x80 || (point >= ESCAPES + 0x80 && point <= ESCAPES + 0xff)) {
        buffer_add_byte(text, (int)(point & 0xff));
    } else if (point <= LAST) {
        int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

        buffer_add_byte(text, (int)(leads[more] | point >> 6 * more));
        while (more-- > 0)
            buffer_add_byte(text, (int)(0x80 | (point >> 6 * more & 0x3f)));
    }
}

static const uint8_t *decode(const struct python_part *part, const uint8_t *bytes,
                             struct buffer *text)
{
    const size_t width = part->width == 2 || part->width == 4 ? part->width : 1;

    for (size_t at = 0; at + width <= part->size; at += width) {
        uint32_t point = 0;

        memcpy(&point, bytes + at, width);
        add_character(text, point);
    }
    return bytes + part->size;
}

/* Where the path of an installed module begins to spell its name, or NULL. */
static const char *import_path(const char *file)
{
    const char *packages = strstr(file, "-packages/"), *library = strstr(file, "/python3.");

    if (text_starts_with(file, "<frozen "))
        return file + strlen("<frozen ");
    library = packages ? packages : library ? library + 1 : NULL;
    return library && text_ends_with(file, ".py") && (library = strchr(library, '/')) ? library + 1
                                                                                      : NULL;
}

/* A program imports hundreds, which all have one name: this makes it <module json.decoder>. */
static void name_module(struct buffer *name, const char *file)
{
    const char *path = strcmp(buffer_text(name), "<module>") == 0 ? import_path(file) : NULL;

    if (!path)
        return;

    const char *suffix = text_ends_with(path, "/__init__.py") ? "/__init__.py"
                         : text_ends_with(path, ".py")        ? ".py"
                                                              : ">";

    name->size = 0;
    buffer_add_text(name, "<module ");
    for (size_t i = 0; i + strlen(suffix) < strlen(path); i++)
        buffer_add_byte(name, path[i] == '/' ? '.' : path[i]);
    buffer_add_byte(name, '>');
}

void codes_add(struct codes *codes, struct namer *namer, pid_t pid, const struct python_code *code,
               const uint8_t *parts)
{
    const uint32_t table_size = code->parts[PYTHON_LINES].size;
    struct buffer name = {0}, file = {0};

    if (!code->id || codes_know(codes, code->id) || codes->size > LARGEST_SIZE)
        return;
    parts = decode(&code->parts[PYTHON_NAME], parts, &name);
    parts = decode(&code->parts[PYTHON_FILE], parts, &file);
    if (codes->minor < 11)
        scopes_qualify(&codes->scopes, pid, buffer_text(&file), code->first_line, &name);
    name_module(&name, buffer_text(&file));

    char *home = xasprintf("%s:%u", buffer_text(&file), code->first_line);
    struct code *added = arena_alloc(&codes->arena, sizeof *added + table_size);
    /* With a system name, pprof would strip <module> as if it were C++'s template arguments. */
    const struct function_record function = {.start_line = code->first_line,
                                             .name = name.size ? buffer_text(&name) : "<unnamed>",
                                             .system_name = "",
                                             .file = buffer_text(&file),
                                             .home = home};
    /* From 3.13 such a frame checks what each __init__ returns. */
    const bool is_shim = strcmp(function.file, "__init__") == 0;

    *added = (struct code){is_shim ? 0 : namer_add_function(namer, function), code->first_line,
                           table_size};
    memcpy(added->table, parts, table_size);
    map_put_pointer(&codes->by_id, code->id, added);
    codes->size += sizeof *code + python_code_size(code);
    free(home);
    buffer_free(&name);
    buffer_free(&file);
}

bool codes_know(const struct codes *codes, uint64_t id)
{
    return map_get(&codes->by_id, id);
}

/* 3.9: pairs of bytes, each a step in the instructions and then one in the lines. */
static int64_t line_by_steps(struct cursor table, int64_t line, uint64_t offset)
{
    uint64_t reached = 0;

    for (const uint8_t *pair; (pair = cursor_bytes(&table, 2)) && (reached += pair[0]) <= offset;)
        line += (int8_t)pair[1];
    return line;
}

/* 3.10: pairs of bytes, each the length of a run of instructions and the step to its line. */
static int64_t line_by_runs(struct cursor table, int64_t line, uint64_t offset)
{
    uint64_t reached = 0;

    for (const uint8_t *pair; (pair = cursor_bytes(&table, 2));) {
        line += (int8_t)pair[1] == INT8_MIN ? 0 : (int8_t)pair[1];
        if ((reached += pair[0]) > offset)
            return line;
    }
    return 0;
}

/* Six bits a byte, the lowest first, with the sign in the lowest of all. */
static int64_t signed_number(const uint8_t *at, const uint8_t *end)
{
    uint64_t value = 0;

    for (unsigned shift = 0; at < end && shift < 36; shift += 6) {
        value |= (uint64_t)(*at & 63) << shift;
        if (!(*at++ & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only an entry's first byte has the top bit set. It holds a form and a length. */
static int64_t line_by_locations(struct cursor table, int64_t line, uint64_t offset)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14 };
    uint64_t reached = 0;

    for (const uint8_t *at = table.at; at < table.end; at++) {
        const int form = *at >> 3 & 15;

        if (!(*at & 128))
            continue;
        if (form == NO_COLUMNS || form == LONG)
            line += signed_number(at + 1, table.end);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        if ((reached += 2 * ((*at & UINT64_C(7)) + 1)) > offset)
            return line;
    }
    return 0;
}

uint32_t python_line(uint32_t minor, struct cursor table, uint32_t first_line, uint64_t offset)
{
    if (offset == PYTHON_NOT_BEGUN)
        return first_line;

    const int64_t line = minor == 9    ? line_by_steps(table, first_line, offset)
                         : minor == 10 ? line_by_runs(table, first_line, offset)
                                       : line_by_locations(table, first_line, offset);

    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

bool codes_frame(struct codes *codes, struct python_link link, struct stack_frame *frame)
{
    const struct code *code = map_get_pointer(&codes->by_id, link.code);
    const uint64_t key = link.code ^ hash_mix(link.place);
    uint64_t line = map_get(&codes->lines, key); /* plus one */

    if (!line) {
        if (codes->lines.count == MOST_REMEMBERED_LINES)
            map_free(&codes->lines);
        line = 1 + python_line(codes->minor, cursor_over(code->table, code->table_size),
                               code->first_line, link.place);
        map_put(&codes->lines, key, line);
    }
    *frame = (struct stack_frame){SOURCE_FRAME, code->function, line - 1};
    return code->function;
}
