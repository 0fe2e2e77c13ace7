/* The names that a JIT compiler writes to /tmp/perf-PID.map, as lines of "START SIZE name". Any
 * thread may use a map. */
#ifndef VIGIL_RUNTIME_JIT_PERF_MAP_H
#define VIGIL_RUNTIME_JIT_PERF_MAP_H

#include "base/buffer.h"
#include "unwind/rules.h"

#include <sys/types.h>

struct jit_map;

/* `parent` may be NULL; it is asked about code that this map does not name. */
struct jit_map *jit_map_new(pid_t pid, struct jit_map *parent);
/* For when the process has ended: reads the rest, and lets go of the file. */
void jit_map_close(struct jit_map *map);
void jit_map_free(struct jit_map *map);

/* Reads what is new, if it is time to. Returns how often addresses have been used again. */
uint64_t jit_map_poll(struct jit_map *map);

/* A place is an address with, in its top bits, which of the functions that have lain there is the
 * one that lies there now. */
uint64_t jit_map_place(struct jit_map *map, uint64_t address);
/* Appends the name; false if there is none. */
bool jit_map_name(struct jit_map *map, uint64_t place, struct buffer *name);
/* Why there are no names, with the fix, or NULL. */
const char *jit_map_problem(struct jit_map *map);

/* Whether a Python process was started with its map turned on, as far as that can still be read. */
bool python_writes_map(pid_t pid);

/* Only for the unwinding thread. */
struct rule jit_map_rule(struct jit_map *map, uint64_t address);

#endif
