/* Reads machine code, for what unwind tables do not say. Every search is bounded. */
#ifndef VIGIL_UNWIND_CODE_H
#define VIGIL_UNWIND_CODE_H

#include "unwind/rules.h"

/* `size` bytes of code that lie at `address`. */
struct code {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

/* For code that is not in one piece. */
struct code_reader {
    /* A piece that holds the instruction at `address`, or an empty one. */
    const struct code *(*at)(const struct code_reader *, uint64_t address);
};

enum flow {
    FLOW_NEXT,
    FLOW_PADDING,
    FLOW_BRANCH,
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_STOP, /* a trap */
};

enum effect {
    EFFECT_CLOBBER,  /* The registers in `written` get unknown values. */
    EFFECT_MOVE,     /* to = from + amount */
    EFFECT_LOAD,     /* to = *(from + amount) */
    EFFECT_STORE,    /* *(to + amount) = from */
    EFFECT_PUSH,     /* from, or REGISTER_COUNT for anything else */
    EFFECT_POP,      /* to, likewise */
    EFFECT_LEAVE,    /* SP = FP, then pop FP */
    EFFECT_ALIGN,    /* SP goes down by less than `amount` */
    EFFECT_ALLOCATE, /* SP goes down by any amount */
};

struct instruction {
    uint64_t next;   /* the address after it */
    uint64_t target; /* of a direct jump, branch or call, or 0 */
    uint64_t slot;   /* the fixed address that an indirect one takes its target from, or 0 */
    enum flow flow;
    bool is_switch; /* An indirect jump that is known to stay within its function. */
    enum effect effect;
    uint8_t to, from;
    int64_t amount;
    /* A load or store may take a second register, at the next word, and then move its base. */
    bool is_pair;
    uint8_t second;
    int64_t writeback;
    uint64_t written;
};

/* For each architecture, in src/arch. */

/* For a frame that begins with the caller's frame pointer. Nothing else is known to be saved. */
extern const struct rule frame_pointer_rule;

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction);
/* The call that ends at `address`, if the bytes before it can be read as one. */
bool code_call_before(const struct code *code, uint64_t address, struct instruction *call);
/* Rules for code that is known by its bytes: the return from a signal handler, and the bottom of
 * a makecontext stack. `address` is as the unwinder looks it up. */
bool code_known_rule(const struct code *code, uint64_t address, struct rule *rule);
/* The rule for a trampoline that keeps no frame pointer, as Python 3.12 makes them, if this is the
 * code after its call; else RULE_FRAME_POINTER. */
enum { TRAMPOLINE_END_SIZE = 5 };
struct rule code_trampoline_rule(const uint8_t bytes[TRAMPOLINE_END_SIZE]);
/* The start of the PLT stub that holds `address`, in a table that starts at `code->address`. */
uint64_t code_stub_start(const struct code *code, uint64_t address);

/* By following the flow of control. */

/* The slot through which the stub at `address` jumps, or 0 if that is no stub. */
uint64_t code_stub_slot(const struct code *code, uint64_t address);
/* The size of the frame that the code at `entry` builds before it jumps through a pointer, or 0. It
 * counts only as far as `pc`, if that is on the way. */
uint64_t code_frame_at_jump(const struct code *code, uint64_t entry, uint64_t pc);
/* The rule at `pc`, from the way to a return. `resolver_slot` holds the lazy binder, or is 0. On
 * failure `rule` is RULE_NONE, or one that holds only if this is assembly. */
bool code_rule_by_return(const struct code *code, uint64_t pc, uint64_t resolver_slot,
                         struct rule *rule);
/* The same for generated code: RULE_PLAIN if a return was found, RULE_INFERRED for what may be a
 * tail call, and else RULE_FRAME_POINTER. */
struct rule code_rule_of_generated(const struct code_reader *reader, uint64_t pc);
/* The rule at `pc` in a function that never returns and has no symbol, from where it starts. */
bool code_rule_by_search(const struct code *code, uint64_t pc, struct rule *rule);
/* In these `function` is entered at its start, and holds exactly one function. Unless `is_whole`,
 * more may follow. */
bool code_rule_by_entry(const struct code *function, uint64_t pc, bool is_whole, struct rule *rule);
struct distance code_frame_size(const struct code *function, uint64_t pc);
/* Whether control gets to `pc` from the start by branches and direct jumps. */
bool code_runs_to(const struct code *code, uint64_t pc);

#endif
