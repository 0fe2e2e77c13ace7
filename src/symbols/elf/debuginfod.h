/* Downloads debug files from the servers in DEBUGINFOD_URLS. */
#ifndef VIGIL_SYMBOLS_ELF_DEBUGINFOD_H
#define VIGIL_SYMBOLS_ELF_DEBUGINFOD_H

#include "symbols/elf/image.h"

#include <stdatomic.h>

struct debuginfod;

/* The path of the file in the client's cache, which the caller frees, or NULL. The first use makes
 * `*client`. Once `*hurry` is set, nothing more is downloaded. */
char *debuginfod_fetch(struct debuginfod **client, struct bytes build_id, const atomic_bool *hurry);
/* Why downloads cannot work, with the fix, or NULL. `client` may be NULL. */
const char *debuginfod_problem(const struct debuginfod *client);
void debuginfod_free(struct debuginfod *client);

#endif
