/* Describes a place in DWARF as source frames. */
#ifndef VIGIL_SYMBOLS_DWARF_FRAMES_H
#define VIGIL_SYMBOLS_DWARF_FRAMES_H

#include "base/arena.h"
#include "symbols/dwarf/index.h"

/* Fills the frames and their count, or returns false if no unit holds the address. A function of
 * which only the line is known has the name "". Strings live in `arena`, or in the DWARF data. */
bool dwarf_frames(struct dwarf_index *index, uint64_t address, struct arena *arena,
                  struct names *names);

#endif
