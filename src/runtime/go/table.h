/* The tables that every Go program carries for its own tracebacks, stripped or not. Go 1.18 and
 * later. */
#ifndef VIGIL_RUNTIME_GO_TABLE_H
#define VIGIL_RUNTIME_GO_TABLE_H

#include "symbols/elf/image.h"
#include "symbols/names.h"
#include "unwind/rules.h"

/* It points into the image, and needs no freeing. A zeroed table holds no address. */
struct go_table {
    struct bytes names, units, files, values, functions, function_data;
    uint64_t text, function_count;
    bool has_start_lines; /* Go 1.20 and later */
    unsigned release;     /* the N of go1.N; 0 if the file does not say */
};

/* Go's own kinds of rule. */
enum {
    GO_INJECTED = RULE_RUNTIME, /* A signal handler faked the call. */
    GO_SWITCH,                  /* The function may have moved to the system stack. */
    GO_TO_C,                    /* runtime.asmcgocall, which leaves the way back on that stack. */
};

/* steps.c */
int go_step(struct walk *walk, const struct rule *rule);

/* The releases whose runtime is known. */
enum { GO_OLDEST = 18, GO_NEWEST = 27 };

static inline bool go_release_is_known(unsigned release)
{
    return release >= GO_OLDEST && release <= GO_NEWEST;
}

bool image_is_go(const struct image *image);
struct bytes go_relocations(const struct image *image);
void go_table_open(struct go_table *table, const struct image *image);

/* Both are false if the address is not in Go code. Strings point into the image. */
bool go_table_rule(const struct go_table *table, uint64_t address, struct rule *rule);
bool go_table_names(const struct go_table *table, uint64_t address, struct names *names);
/* The function at the address, or the one that it is a wrapper of; "" if there is none. */
const char *go_table_unwrapped(const struct go_table *table, uint64_t address);
/* The function's entry and the bytes up to the next; 0 if there is none of that name. */
uint64_t go_table_function(const struct go_table *table, const char *name, uint64_t *size);
/* The address at which the code at `address` was inlined into its caller, or 0. */
uint64_t go_table_inlined_at(const struct go_table *table, uint64_t address);

#endif
