/* Python's code objects, by their ids: the function that each is, and its lines. */
#ifndef VIGIL_RUNTIME_PYTHON_CODES_H
#define VIGIL_RUNTIME_PYTHON_CODES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "runtime/python/scopes.h"
#include "unwind/unwind.h"
#include "wire/python/chain.h"

struct namer;

struct codes {
    uint32_t minor;
    struct map by_id, lines;
    struct arena arena;
    size_t size;
    struct scopes scopes;
};

void codes_free(struct codes *codes);

/* `parts` has python_code_size bytes. `pid` is the process whose files the code names. */
void codes_add(struct codes *codes, struct namer *namer, pid_t pid, const struct python_code *code,
               const uint8_t *parts);
bool codes_know(const struct codes *codes, uint64_t id);
/* The link's code must be known. False if it is the interpreter's own, with no source. */
bool codes_frame(struct codes *codes, struct python_link link, struct stack_frame *frame);

/* The line of the instruction at `offset`, or 0 if the table ends before it. An instruction that
 * has none counts for the line before. */
uint32_t python_line(uint32_t minor, struct cursor table, uint32_t first_line, uint64_t offset);

#endif
