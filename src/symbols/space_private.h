/* The inside of an address space. */
#ifndef VIGIL_SYMBOLS_SPACE_PRIVATE_H
#define VIGIL_SYMBOLS_SPACE_PRIVATE_H

#include "symbols/address_space.h"
#include "symbols/module_private.h"

struct region {
    uint64_t start, end, bias;
    struct module *module; /* NULL for JIT code */
    struct module *former; /* of which that may be a copy in place, with the same bias */
};

struct address_space {
    struct unwind_source source; /* first, so that a source is its space */
    struct module_set *modules;
    ARRAY(struct region) regions;
    pid_t pid;
    struct module *jit;        /* made when JIT code is first met */
    struct module *parent_jit; /* names the JIT code that a fork inherited */
    struct generated_code *generated;
    uint64_t jit_reuses;
    unsigned failed_searches;
    struct region runtimes[RUNTIME_LIMIT]; /* A runtime is never unloaded. */
};

extern const struct source_queries space_queries;

static inline struct address_space *space_of(const struct unwind_source *source)
{
    return (struct address_space *)source;
}

/* NULL if no code is there. It is valid until the regions change. */
const struct region *region_at(const struct unwind_source *source, uint64_t address);
struct module *jit_module(struct address_space *space);
/* Gives an anonymous region, or a part of it, to the module of which it turns out to be a copy. */
void recognise_copy(struct address_space *space, struct region region, uint64_t address);

/* As code_rule_of_generated. */
struct rule generated_code_infer(struct address_space *space, uint64_t pc);
/* True as well if the code cannot be read. */
bool generated_code_follows_call(struct address_space *space, uint64_t address);
void generated_code_free(struct generated_code *generated);

#endif
