#include "wire/python/layout.h"

#include <string.h>

enum { OLDEST = 9, FIRST_DESCRIBED = 13, NEWEST = 15, DESCRIPTION_WORDS = 96 };
enum { RELEASE_CANDIDATE = 0xc, LARGEST_OFFSET = 1 << 20 };

/* Up to 3.12, the offsets themselves in any 64-bit build. From 3.13 an interpreter describes itself
 * in _Py_DebugOffsets, and the number says which word of that has the offset. */
/* clang-format off */
static const uint16_t fields[PYTHON_FIELD_COUNT][NEWEST - OLDEST + 1] = {
    /*                        3.9  3.10 3.11  3.12   3.13 3.14 3.15 */
    [RUNTIME_INTERPRETERS] = { 32,  32,  40,   40,     5,   5,   5},
    [INTERPRETER_NEXT]     = {  0,   0,   0,    0,     8,   8,   8},
    [INTERPRETER_THREADS]  = {  8,   8,  16,   72,     9,   9,   9},
    [GIL_START]            = {352, 352, 360, 1040,    15,  16,  16},
    [GIL_LOCKED]           = {368, 368, 376, 1056,    17,  18,  18},
    [GIL_HOLDER]           = {360, 360, 368, 1048,    18,  19,  19},
    [STATE_NEXT]           = {  8,   8,   8,    8,    21,  24,  24},
    [STATE_FRAME]          = { 24,  24,   0,    0,    23,  26,  26},
    [STATE_CFRAME]         = {  0,  48,  56,   56,     0,   0,   0},
    [STATE_PTHREAD]        = {176, 176, 152,  136,    24,  27,  30},
    [STATE_TID]            = {  0,   0, 160,  144,    25,  28,  31},
    [CFRAME_FRAME]         = {  0,   0,   8,    0,     0,   0,   0},
    [CFRAME_PREVIOUS]      = {  0,   8,  16,    8,     0,   0,   0},
    [FRAME_PREVIOUS]       = { 24,  24,  48,    8,    29,  32,  40},
    [FRAME_CODE]           = { 32,  32,  32,    0,    30,  33,  41},
    [FRAME_POSITION]       = {104,  96,  56,   56,    31,  34,  42},
    [FRAME_ENTRY]          = {  0,   0,  68,   70,    33,  36,  44},
    [FRAME_COPY]           = {  0,   0,   0,    0,     0,  38,  46},
    [CODE_NAME]            = {112, 112, 128,  128,    37,  42,  50},
    [CODE_FILE]            = {104, 104, 112,  112,    35,  40,  48},
    [CODE_LINES]           = {120, 120, 136,  136,    38,  43,  51},
    [CODE_FIRST_LINE]      = { 40,  40,  72,   68,    39,  44,  52},
    [CODE_COPIES]          = {  0,   0,   0,    0,     0,  49,  57},
    [CODE_END]             = {128, 128, 184,  192,    43,  48,  56},
    [OBJECT_TYPE]          = {  8,   8,   8,    8,    45,  51,  59},
    [OBJECT_SIZE]          = { 16,  16,  16,   16,    65,  75,  87},
    [TYPE_NAME]            = { 24,  24,  24,   24,    47,  53,  61},
    [BYTES_DATA]           = { 32,  32,  32,   32,    66,  76,  88},
    [STRING_STATE]         = { 32,  32,  32,   32,    68,  78,  90},
    [STRING_LENGTH]        = { 16,  16,  16,   16,    69,  79,  91},
    [STRING_DATA]          = { 48,  48,  48,   40,    70,  80,  92},
};
/* clang-format on */

static uint64_t word_at(const void *words, size_t index)
{
    uint64_t word;

    memcpy(&word, (const char *)words + index * sizeof word, sizeof word);
    return word;
}

/* 0 if it is none that could be known. Before 3.11 only their functions tell versions apart. */
static uint32_t find_minor(python_symbol_finder *find, const void *context)
{
    const void *symbol = find(context, "Py_Version", sizeof(uint64_t));

    if (!symbol)
        return find(context, "Py_NewRef", 1) ? 10 : find(context, "PyCMethod_New", 1) ? 9 : 0;

    const uint64_t version = word_at(symbol, 0);

    return version >> 24 == 3 && (version >> 4 & 0xf) >= RELEASE_CANDIDATE ? version >> 16 & 0xff
                                                                           : 0;
}

static bool read_description(struct python_layout *layout, const void *description)
{
    if (!description || memcmp(description, "xdebugpy", 8) != 0)
        return false;
    layout->is_free_threaded = word_at(description, 2);
    for (size_t i = 0; i < PYTHON_FIELD_COUNT; i++) {
        const uint64_t offset = layout->at[i] ? word_at(description, layout->at[i]) : 0;

        if (offset > (i < FRAME_PREVIOUS ? LARGEST_OFFSET : PYTHON_LARGEST_HEAD - sizeof offset))
            return false;
        layout->at[i] = (uint32_t)offset;
    }
    return true;
}

bool python_layout_find(struct python_layout *layout, python_symbol_finder *find,
                        const void *context)
{
    *layout = (struct python_layout){find_minor(find, context)};
    if (layout->minor < OLDEST || layout->minor > NEWEST)
        return false;
    for (size_t i = 0; i < PYTHON_FIELD_COUNT; i++)
        layout->at[i] = fields[i][layout->minor - OLDEST];
    if (layout->minor >= FIRST_DESCRIBED)
        return read_description(layout, find(context, "_PyRuntime", DESCRIPTION_WORDS * 8UL));
    /* --with-trace-refs gives every object a longer head. */
    return !find(context, "_Py_ForgetReference", 1);
}
