/* Where a Go program's runtime keeps what Vigil reads. It is found in the program's code and type
 * descriptors, which no linker flag removes. Only for the unwinding thread. */
#ifndef VIGIL_RUNTIME_GO_LAYOUT_H
#define VIGIL_RUNTIME_GO_LAYOUT_H

#include "base/map.h"
#include "runtime/go/table.h"

enum {
    GO_LARGEST_OFFSET = 1016,
    GO_SPAN_SIZE = 160,
    GO_LARGEST_STATISTICS_HEAD = 128,
    GO_SIZE_CLASSES = 68,
    GO_WITNESSES = 2,
    GO_LABEL_TYPES = 24,
    GO_PAUSES = 256
};

/* An address is the file's own, and 0 if it was not found. */
struct go_layout {
    unsigned release; /* as in the table */
    bool has_goroutines, has_heap, has_caches, has_labels;

    uint64_t goroutines, goroutine_count; /* allgptr and allglen */
    uint64_t machines, reasons;           /* allm and waitReasonStrings */
    /* Offsets in a g. */
    uint64_t stack, machine, saved_sp, saved_pc, call_sp, call_pc, status, id, reason, switches;
    uint64_t start, labels;
    uint64_t size; /* of the part of a g that holds all of those */
    /* Offsets in an m. */
    uint64_t next_machine, tid, current, first_function;

    /* The code of pprof.Do after it has put its new context at `context_slot` in its frame. */
    uint64_t labelling_start, labelling_end, context_slot;
    uint64_t label_types[GO_LABEL_TYPES]; /* One of them is that of a context's labels. */

    uint64_t heap_rate, heap_buckets, heap_cycle; /* MemProfileRate, mbuckets and mProfCycle */
    uint64_t counters_size;                       /* of one cycle's counters in a bucket */
    uint64_t statistics, statistics_size;         /* memstats.heapStats, and one of its three */
    uint16_t class_sizes[GO_SIZE_CLASSES];
    uint64_t processors; /* allp */
    /* Offsets in a p, in its mcache, and in an mspan. `span_counted` is how many of its objects the
     * statistics have. */
    uint64_t cache, cached_spans, span_used, span_counted, span_object_size;
    uint64_t sweep_state;               /* sweep.active */
    uint64_t pauses;                    /* memstats.pause_ns, which pause_end and numgc follow */
    uint64_t mutex_rate, mutex_buckets; /* mutexprofilerate and xbuckets */
    /* Code that reads the two rates. A process that has it there has them here. */
    struct go_witness {
        uint64_t address, size, hash;
    } witnesses[GO_WITNESSES];
};

/* What is kept for a module. The naming thread reads the table too. */
struct go_file {
    struct go_table table;
    struct go_layout layout;
    bool was_examined;
    char name[256];
};

/* A file while it is searched. */
struct go_search {
    const struct image *image;
    const struct go_table *table;
    struct map relocations;
};

/* A pointer in the file, as the loader would leave it. */
uint64_t go_search_pointer(struct go_search *search, uint64_t address);
/* variables.c. Fills in the addresses, and gives those of the descriptors of types g and p. */
void go_find_variables(struct go_search *search, struct go_layout *layout, uint64_t *g,
                       uint64_t *p);
/* Whether the descriptor is of a structure with this field. */
bool go_type_has_field(struct go_search *search, uint64_t type, const char *name);
/* `layout` must be zeroed. */
void go_find_layout(const struct image *image, const struct go_table *table,
                    struct go_layout *layout);

/* It is found on first use. Never NULL. */
const struct go_layout *module_go_layout(struct module *module);

/* The function at an ELF address, or the one that it wraps if the compiler made it for a `go`
 * statement. NULL outside Go code. Valid until the next call for this module. */
const char *module_go_function(struct module *module, uint64_t address);
/* Whether `call` is where the code at `address` was inlined, or one that it was inlined into. */
bool module_go_is_inlined_at(struct module *module, uint64_t address, uint64_t call);

#endif
