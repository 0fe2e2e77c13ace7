/* Finds names on a thread of its own while the program runs, and puts them in the recording. */
#ifndef VIGIL_CAPTURE_STACKS_NAMER_H
#define VIGIL_CAPTURE_STACKS_NAMER_H

#include "capture/capture.h"
#include "symbols/module.h"

struct namer *namer_new(struct capture *capture);
void namer_free(struct namer *namer);

/* Defines a frame, which gets its name later. Returns its id. */
int64_t namer_add_frame(struct namer *namer, struct module *module, uint64_t elf_address);
/* Defines a function, unless an equal one is defined. Returns its id. */
uint32_t namer_add_function(struct namer *namer, struct function_record function);
/* Defines a frame that has no machine code. */
int64_t namer_add_source_frame(struct namer *namer, uint32_t function, uint32_t line);

/* Sets it to work on the frames added since, if there are any. A wake-up for each would cost more
 * than the names. */
bool namer_wake(struct namer *namer);
/* Records the names found so far, after waiting up to `patience` for the rest. Returns how many
 * addresses are still unnamed. */
size_t namer_collect(struct namer *namer, int64_t patience);
/* Drops the addresses that it has not begun on. */
void namer_give_up(struct namer *namer);

#endif
