/* Who is to blame for a block of memory. */
#include "profile/load/loader.h"

#include "profile/code_kind.h"

/* Looks at one more function, from the innermost out. Returns false once both names are known. */
static bool consider(struct culprit *best, struct culprit *fallback, struct culprit next,
                     const char *module)
{
    const enum code_kind kind = code_kind_of(next.function, next.file, module);
    /* A container, asprintf and dlopen allocate for their user. */
    const bool is_library = kind == CODE_SYSTEM || strcmp(next.function, FRAME_TRUNCATED) == 0;

    /* Whatever a wrapper calls is part of the allocator, though it may have no name that says so.
     */
    if (kind == CODE_ALLOCATOR) {
        *best = *fallback = (struct culprit){0};
        return true;
    }
    if (best->function && strcmp(next.function, best->function) != 0 && !is_library) {
        /* Two addresses say no more than one. */
        if (!*best->caller || !is_unnamed(next.function))
            best->caller = next.function;
        return is_unnamed(best->function) && is_unnamed(next.function);
    }
    if (best->function)
        return true;
    if (!fallback->caller)
        *fallback = next;
    else if (is_unnamed(fallback->function) && !*fallback->caller && !is_unnamed(next.function))
        fallback->caller = next.function;
    if (!is_library)
        *best = next;
    return true;
}

/* The part of the stack from the Python frame that answers for it; or else all of it. */
static struct stack_walk leave_to_caller(struct loader *loader, int64_t stack)
{
    struct stack_walk found = {stack}, before = found;
    enum standing callee = STANDING_NONE;

    for (struct stack_walk walk = found;
         loader->may_have_python && catalog_next_function(loader, &walk); before = walk) {
        const enum standing standing = standing_of(walk.function, walk.file, walk.module);

        if (answers_for(standing, callee))
            found = before;
        callee = MAX(callee, standing);
        if (!callee && code_kind_of(walk.function, walk.file, walk.module) == CODE_OWN)
            break;
    }
    return found;
}

struct culprit culprit_of(struct loader *loader, int64_t stack)
{
    struct culprit best = {0}, fallback = {0};

    for (struct stack_walk walk = leave_to_caller(loader, stack);
         catalog_next_function(loader, &walk);)
        if (!consider(&best, &fallback, (struct culprit){walk.function, "", walk.file, walk.line},
                      walk.module))
            return best;
    return best.function       ? best
           : fallback.function ? fallback
                               : (struct culprit){FRAME_LOST, "", ""};
}
