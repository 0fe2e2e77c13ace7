#include "capture/blame/lock_names.h"

#include "capture/stacks/namer.h"
#include "capture/stacks/stacks.h"

#include <inttypes.h>
#include <stdio.h>

/* Past this, those on the heap share one name. */
enum { MOST_NAMED_LOCKS = 4096 };

int64_t lock_frame(struct capture *capture, struct map *frames, struct process *process,
                   uint64_t address)
{
    struct namer *namer = stacks_namer(capture->stacks);
    struct module *module = address_space_find_variable(process->space, address, &address);
    uint64_t key = module ? hash_mix(module_identity(module)->index) ^ address : address;
    char name[24] = "(other locks)";

    if (!module && frames->count >= MOST_NAMED_LOCKS && !map_get(frames, key))
        key = 0;

    int64_t frame = (int64_t)map_get(frames, key);

    if (frame)
        return frame;
    if (key)
        snprintf(name, sizeof name, "0x%" PRIx64, address);
    frame = module ? namer_add_frame(namer, module, address)
                   : namer_add_source_frame(
                         namer,
                         namer_add_function(
                             namer, (struct function_record){.name = name, .system_name = name}),
                         0);
    map_put(frames, key, (uint64_t)frame);
    return frame;
}
