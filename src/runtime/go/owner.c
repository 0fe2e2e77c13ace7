/* Which goroutine a thread was serving. A sample is some milliseconds old when it gets here, so the
 * sample itself is asked first: its g register, and then the place of its stack. Then come the
 * thread's present goroutine, and one that is alone in its family. Any of them must have begun in
 * the function at the root of the stack. If none did, the family gets the time. */
#include "runtime/go/goroutines.h"

#include "arch/go.h"
#include "capture/stacks/stacks.h"

enum { MOST_SEARCHED = 4096 };

static struct goroutine *at_address(const struct goroutines *set, uint64_t address)
{
    const uint64_t found = map_get(&set->by_address, address);

    return found ? &set->all.items[found - 1] : NULL;
}

static struct goroutine *with_stack_at(const struct goroutines *set, uint64_t address)
{
    for (size_t i = 0; i < MIN(set->all.count, MOST_SEARCHED); i++) {
        const struct go_view *view = &set->all.items[i].view;

        if (view->place != GO_NOWHERE && address >= view->stack_low && address < view->stack_high)
            return &set->all.items[i];
    }
    return NULL;
}

static struct goroutine *only_one_of(const struct goroutines *set, const struct go_family *family)
{
    for (size_t i = 0; family->named == 1 && i < MIN(set->all.count, MOST_SEARCHED); i++)
        if (set->all.items[i].family == family && set->all.items[i].record)
            return &set->all.items[i];
    return NULL;
}

/* `family` is NULL if the stack is cut. `view` gets the goroutine as it is now. */
static bool fits(struct goroutines *set, struct goroutine *goroutine,
                 const struct go_family *family, struct go_view *view)
{
    if (!goroutine)
        return false;
    if (!go_look(&set->go, &goroutine->address, 1, view))
        *view = goroutine->view; /* The process has ended. */
    else if (view->id != goroutine->view.id || !goroutine->family)
        goroutine_observe(set, goroutine, view, clock_now());
    goroutine->next_look = 0;
    return family ? goroutine->family == family : goroutine->family && view->place != GO_NOWHERE;
}

static struct goroutine *find(struct goroutines *set, struct thread *thread,
                              const struct unwound *unwound, const struct go_family *family,
                              struct go_view *view)
{
    /* C code may leave another goroutine's address in the register. */
    const bool has_g = goroutines_family_at(set, unwound->frames[0].position) &&
                       unwound->leaf.known & REGISTER_BIT(go_convention.goroutine_register);
    const uint64_t g = has_g ? unwound->leaf.value[go_convention.goroutine_register] : 0;
    const uint64_t stack = unwound->frames[unwound->count - 1].sp - 1;
    struct goroutine *goroutine;

    if (!at_address(set, g))
        goroutines_list(set, clock_now());
    if (fits(set, goroutine = at_address(set, g), family, view) ||
        (family && fits(set, goroutine = with_stack_at(set, stack), family, view)) ||
        fits(set, goroutine = at_address(set, go_current(&set->go, thread)), family, view) ||
        (family && fits(set, goroutine = only_one_of(set, family), family, view)))
        return goroutine;
    return NULL;
}

/* A thread that is blocked in C has no frame pointer to lead back from the system stack. But its
 * goroutine says where it left Go. */
static void join_stacks(struct goroutines *set, const struct goroutine *goroutine,
                        const struct go_view *view, struct unwound *inner, struct wait *wait)
{
    struct capture *capture = set->ledger.capture;
    const struct unwound *outer = go_unwind(&set->go, capture, goroutine->address, view);

    if (!outer || inner->count + outer->count > UNWIND_MAX_FRAMES)
        return;
    memcpy(inner->frames + inner->count, outer->frames, outer->count * sizeof *outer->frames);
    inner->count += outer->count;
    inner->end = outer->end;
    wait->stack = stacks_add(capture->stacks, set->go.process, inner, 0);
}

static bool is_in(const struct goroutines *set, uint64_t address, const char *function)
{
    const char *name = module_go_function(set->go.module, address - set->go.bias);

    return name && strcmp(name, function) == 0;
}

void goroutines_claim(void *state, struct thread *thread, struct wait *wait)
{
    struct goroutines *set = state;
    const struct unwound *latest = goroutines_are_followed(set)
                                       ? stacks_latest(set->ledger.capture->stacks, wait->stack)
                                       : NULL;

    if (!latest || !latest->count)
        return;

    if (wait->state == STATE_RUNNING)
        wait->labels = goroutines_label(set, thread, wait->stack);

    struct unwound unwound; /* Looking at a goroutine may unwind it. */

    memcpy(&unwound, latest, offsetof(struct unwound, frames[latest->count]));

    const struct stack_frame *root = &unwound.frames[unwound.count - 1];
    const bool is_whole = unwound.end == UNWIND_COMPLETE, is_blocked = wait->state != STATE_RUNNING;
    const bool is_goroutine =
        is_whole && unwound.count > 1 && is_in(set, root->position, "runtime.goexit");
    /* Up to Go 1.20 this has no frame, and hides a caller that is a goroutine's first function. */
    struct go_family *family = is_goroutine && !is_in(set, root[-1].position, "runtime.systemstack")
                                   ? goroutines_family_at(set, root[-1].position)
                                   : NULL;
    struct go_view view;

    if (!goroutines_family_at(set, root->position))
        return; /* a thread of C's */

    /* Growing a stack is the one task for which the runtime leaves a goroutine and comes back. */
    struct goroutine *goroutine =
        is_goroutine || !is_whole || is_in(set, root->position, "runtime.morestack")
            ? find(set, thread, &unwound, family, &view)
            : NULL;

    family = goroutine ? goroutine->family : family;
    if (is_blocked && (!family || family->is_runtime))
        wait->owner.record = OWNER_NOBODY;
    else if (goroutine)
        wait->owner =
            (struct owner){ledger_record(&set->ledger, goroutine), goroutine - set->all.items + 1};
    else if (family)
        wait->owner.record = ledger_shared_record(&set->ledger, family);
    if (goroutine && is_blocked)
        wait->labels = goroutines_read_labels(set, wait->labels, view.labels);
    if (goroutine && is_blocked && !is_whole && view.is_in_call &&
        is_in(set, root->position, "runtime.asmcgocall"))
        join_stacks(set, goroutine, &view, &unwound, wait);
}
