/* Reads a Python thread's chain of frames. The agent does so from inside, at the instant of a
 * sample, and the recorder from outside, while the thread is at rest. Each brings its own way to
 * read memory, and nothing that is read is trusted. Async-signal-safe. */
#ifndef VIGIL_WIRE_PYTHON_CHAIN_H
#define VIGIL_WIRE_PYTHON_CHAIN_H

#include "wire/python/layout.h"

#include <stdatomic.h>

enum { PYTHON_MOST_FRAMES = 1024, PYTHON_KNOWN_CODES = 2048 };

/* A frame, or without `code` an anchor: the frames since the last anchor are run by the native
 * frame that holds the address `place`. 3.9 has no anchors. */
struct python_link {
    uint64_t code;
    uint64_t place; /* the offset of a frame's instruction, or PYTHON_NOT_BEGUN */
};

#define PYTHON_NOT_BEGUN UINT32_MAX

enum python_end { CHAIN_WHOLE, CHAIN_TOO_DEEP, CHAIN_BROKEN };

enum { PYTHON_NAME, PYTHON_FILE, PYTHON_LINES, PYTHON_PARTS };

/* A code object. Its id is a hash of its content, because its address is soon used again. */
struct python_code {
    uint64_t id;
    uint32_t first_line;
    struct python_part {
        uint64_t address;
        uint32_t size, width; /* in bytes: of the whole, and of a character */
    } parts[PYTHON_PARTS];
};

/* Saves reading the same objects again. Threads may share one. It starts as zeros. */
struct python_memo {
    _Atomic uint64_t code_type;
    struct {
        _Atomic uint64_t id, check;
    } codes[PYTHON_KNOWN_CODES];
};

struct python_reader {
    const struct python_layout *layout;
    uint64_t runtime; /* the address of _PyRuntime */
    struct python_memo *memo;
    bool (*read)(struct python_reader *reader, void *to, uint64_t from, size_t size);
    /* Comes before a link names the code, and maybe again. False if it could not be noted. */
    bool (*describe)(struct python_reader *reader, const struct python_code *code);
    void (*add)(struct python_reader *reader, struct python_link link);
};

/* A thread is known by any address within libc's descriptor of it, or else by its id. */
struct python_thread {
    uint64_t descriptor, tid;
};

struct python_state {
    uint64_t address; /* of a PyThreadState, or 0 */
    uint64_t gil;     /* to which the GIL's offsets are added */
};

/* 0 if it cannot be read. */
uint64_t python_word(struct python_reader *reader, uint64_t base, enum python_field field);

bool python_state_belongs(struct python_reader *reader, uint64_t state,
                          struct python_thread thread);
/* Whether it is that thread's, and runs Python code. */
bool python_state_is_active(struct python_reader *reader, uint64_t state,
                            struct python_thread thread);
/* Looks for an active one among the newest `limit`. */
struct python_state python_state_find(struct python_reader *reader, struct python_thread thread,
                                      size_t limit);

uint64_t python_gil_of(const struct python_reader *reader, uint64_t interpreter);
/* The state that holds it, or 0. */
uint64_t python_gil_holder(struct python_reader *reader, uint64_t gil);

/* Adds the links, innermost first. */
enum python_end python_chain_read(struct python_reader *reader, uint64_t state);

size_t python_code_size(const struct python_code *code);
/* Copies its parts, one after the other. */
bool python_code_copy(struct python_reader *reader, const struct python_code *code, void *to);

/* The tail of a MESSAGE_RUNTIME begins with this. A python_code and its parts follow, or links. A
 * chain comes in pieces, just before the thread's message with the stack that has this `sp`. */
struct python_news {
    enum { NEWS_OF_CODE, NEWS_OF_LINKS, NEWS_OF_LAST_LINKS } kind;
    uint32_t first; /* how many links came before */
    uint32_t end;   /* an enum python_end */
    uint32_t is_of_timer;
    uint64_t sp;
};

#endif
