/* What the unwinder needs to know about code, and the interface through which it asks.
 *
 * A rule takes the registers of a frame to those of its caller. CFA is the canonical frame
 * address: the stack pointer before the call. Nearly every rule has the plain form
 *
 *     CFA = cfa_register + cfa_offset                             caller's SP = CFA
 *     caller's PC = *(CFA + return_offset(saved))
 *     caller's R = saved[R] ? *(CFA + 8 * saved[R]) : R           for each preserved register R
 */
#ifndef VIGIL_UNWIND_RULES_H
#define VIGIL_UNWIND_RULES_H

#include "arch/registers.h"

#include <stdbool.h>
#include <stddef.h>

/* In bytes. */
struct distance {
    uint32_t least, most;
};
#define DISTANCE_UNBOUNDED UINT32_MAX

enum rule_kind {
    RULE_UNMAPPED,      /* Not code. */
    RULE_PLAIN,         /* From tables. */
    RULE_GENERAL,       /* From tables; `general` holds it. */
    RULE_OUTERMOST,     /* There is no caller. */
    RULE_PLANTED,       /* Outermost, and reached by a return that no call set up. */
    RULE_NONE,          /* Code without tables: ask for an inference. */
    RULE_INFERRED,      /* Plain, but read from instructions, so its result must follow a call. */
    RULE_CLONE,         /* As RULE_INFERRED in the parent; outermost in a new thread. */
    RULE_FRAME_POINTER, /* JIT code. */
    RULE_CHAINED,       /* Plain, and every caller keeps a frame pointer. */
    RULE_RUNTIME,       /* From here on: as RULE_CHAINED, but the code's runtime takes the step. */
};

/* With a link register, generated code is unwound by frame pointers alone. */
enum { READS_GENERATED_CODE = CALL_PUSHES != 0 };

enum { SAVED_LOST = INT8_MAX }; /* In `saved`: the caller's value cannot be had. */

struct rule {
    uint8_t kind;
    uint8_t cfa_register;
    saved_slot saved[PRESERVED_COUNT]; /* in the order of preserved_registers */
    union {
        int64_t cfa_offset;
        const struct general_rule *general;
    };
};

/* The part of DWARF's stack machine that unwind tables use. */
enum operation_code {
    OP_CONSTANT, /* push operand */
    OP_REGISTER, /* push register + operand */
    OP_CFA,      /* push CFA */
    OP_OFFSET,   /* top += operand */
    OP_LOAD,     /* top = the `operand` bytes at top */
    OP_PICK,     /* push the entry `operand` below the top */
    OP_DROP,
    OP_SWAP,
    OP_ADD, /* From here on: pop two, push one. */
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_UNSUPPORTED,
};

struct operation {
    uint8_t code, number;
    uint64_t operand;
};

struct expression {
    const struct operation *operations;
    uint32_t count;  /* 0: a preserved register is unchanged, the SP is the CFA, others are lost */
    bool is_address; /* The result is where the value was saved. */
};

struct general_rule {
    struct expression cfa, registers[REGISTER_COUNT];
    bool signal_frame; /* The caller was interrupted, so its PC is not a return address. */
};

/* Rules by address in a process: one table for all, as each entry names its source's version. */
enum { RULE_CACHE_BITS = 14 };

struct cached_rule {
    uint64_t address, version;
    struct rule rule;
};

/* Addresses are those of the process. Only `rule` is on the usual path. */
struct unwind_source {
    struct cached_rule *cache; /* 1 << RULE_CACHE_BITS entries */
    uint64_t version;          /* not 0 */
    bool has_jit;              /* Code without tables may be assumed to keep frame pointers. */
    const struct source_queries *ask;
};

enum call_verdict { VERDICT_NO, VERDICT_UNLIKELY, VERDICT_MAYBE, VERDICT_YES };

struct function_exit {
    uint64_t next;   /* the address after it */
    uint64_t target; /* or 0 */
    bool is_call;    /* and else a jump out of the function */
};

struct walk;

struct source_queries {
    struct rule (*rule)(const struct unwind_source *, uint64_t address);
    /* For RULE_RUNTIME and above, in the code at `address`. */
    int (*step)(struct walk *, uint64_t address, const struct rule *);
    /* For RULE_NONE: what the instructions from `pc` on show, which may again be RULE_NONE. */
    struct rule (*infer)(const struct unwind_source *, uint64_t pc);
    /* Whether a call ends just before `address`. `target` gets its destination if that is fixed,
     * or 0. */
    bool (*follows_call)(const struct unwind_source *, uint64_t address, uint64_t *target);
    /* Whether the call that returns to `address` leads, perhaps by tail calls, to the function
     * that holds `callee`. */
    enum call_verdict (*calls)(const struct unwind_source *, uint64_t address, uint64_t callee);
    /* The same for a call to `entry`. */
    enum call_verdict (*leads_to)(const struct unwind_source *, uint64_t entry, uint64_t callee);
    /* How far the frame pointer lies above the stack pointer at `pc`, in the function that
     * holds `address`. */
    struct distance (*frame_size)(const struct unwind_source *, uint64_t pc, uint64_t address);
    /* Moves `exit` to the first from `exit->next` on, in the function that starts at `entry`. */
    bool (*next_exit)(const struct unwind_source *, uint64_t entry, struct function_exit *exit);
    /* The process's memory as it is now, which may be later than the sample. */
    bool (*read)(const struct unwind_source *, uint64_t address, void *into, size_t size);
    bool (*share_module)(const struct unwind_source *, uint64_t address, uint64_t other);
    /* As code_frame_at_jump. */
    uint64_t (*frame_at_jump)(const struct unwind_source *, uint64_t entry, uint64_t pc);
};

#endif
