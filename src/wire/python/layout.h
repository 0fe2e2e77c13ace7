/* Where a CPython keeps what Vigil reads. The agent and the recorder work it out alike. */
#ifndef VIGIL_WIRE_PYTHON_LAYOUT_H
#define VIGIL_WIRE_PYTHON_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PYTHON_MARK "Py_GetVersion" /* Every version exports it. */
#define PYTHON_VERSIONS "3.9 to 3.15"

enum { PYTHON_LARGEST_HEAD = 256 }; /* of a frame, a code object or a string */

/* Each is an offset in the structure that its first word names. */
enum python_field {
    RUNTIME_INTERPRETERS,
    INTERPRETER_NEXT,
    INTERPRETER_THREADS,
    /* These three lie in the runtime, or from 3.12 in an interpreter. */
    GIL_START,
    GIL_LOCKED,
    GIL_HOLDER,
    STATE_NEXT,
    STATE_FRAME,  /* not in 3.11 and 3.12, where the cframe has it */
    STATE_CFRAME, /* 3.10 to 3.12 */
    STATE_PTHREAD,
    STATE_TID, /* from 3.11 */
    CFRAME_FRAME,
    CFRAME_PREVIOUS,
    FRAME_PREVIOUS,
    FRAME_CODE,
    FRAME_POSITION,
    FRAME_ENTRY, /* is_entry in 3.11, and then the owner */
    FRAME_COPY,  /* Without a GIL each thread has its own copy of the instructions. */
    CODE_NAME,
    CODE_FILE,
    CODE_LINES,
    CODE_FIRST_LINE,
    CODE_COPIES,
    CODE_END, /* From 3.11 the instructions follow. */
    OBJECT_TYPE,
    OBJECT_SIZE,
    TYPE_NAME,
    BYTES_DATA,
    STRING_STATE,
    STRING_LENGTH,
    STRING_DATA,
    PYTHON_FIELD_COUNT
};

struct python_layout {
    uint32_t minor;
    bool is_free_threaded;
    uint32_t at[PYTHON_FIELD_COUNT];
};

/* The first `size` bytes of an exported symbol, or NULL. */
typedef const void *python_symbol_finder(const void *context, const char *name, size_t size);

/* False for a version or a build that is not known. */
bool python_layout_find(struct python_layout *layout, python_symbol_finder *find,
                        const void *context);

#endif
