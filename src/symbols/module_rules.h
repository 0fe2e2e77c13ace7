/* What a module can tell the unwinder, in ELF addresses. unwind/rules.h explains each question.
 * Answers are kept, and so are shared by all processes. Only for the unwinding thread. */
#ifndef VIGIL_SYMBOLS_MODULE_RULES_H
#define VIGIL_SYMBOLS_MODULE_RULES_H

#include "symbols/module.h"
#include "unwind/rules.h"

struct rule module_rule(struct module *module, uint64_t address);
/* As cfi_saved_slots. Rules follow only the registers that lead to frames. */
bool module_saved_slots(struct module *module, uint64_t address, saved_slot slots[REGISTER_COUNT]);
struct rule module_infer(struct module *module, uint64_t pc);
bool module_follows_call(struct module *module, uint64_t address, uint64_t *target);
enum call_verdict module_calls(struct module *caller, uint64_t address, struct module *module,
                               uint64_t callee);
enum call_verdict module_leads_to(struct module *from, uint64_t entry, struct module *module,
                                  uint64_t callee);
/* For a PLT stub, `*slot` is where the exit's target is. */
bool module_next_exit(struct module *module, uint64_t entry, struct function_exit *exit,
                      uint64_t *slot);
struct distance module_frame_size(struct module *module, uint64_t pc, uint64_t address);
uint64_t module_frame_at_jump(struct module *module, uint64_t entry, uint64_t pc);

#endif
