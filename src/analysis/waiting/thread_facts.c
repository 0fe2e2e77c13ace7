#include "analysis/waiting/thread_facts.h"

#include "base/text/escape.h"
#include "profile/code_kind.h"
#include "profile/hot_functions.h"
#include "profile/regroup.h"

const char *label_text(const struct profile *profile, const struct sample *sample, const char *key)
{
    const struct label *label = sample_label(profile, sample, key);

    return profile_text(profile, label ? label->text : 0);
}

static bool is_openmp(const struct profile *profile, const struct frame *frame)
{
    const char *name = profile_text(profile, frame->name);
    const char *module = module_name(profile, profile->locations.items[frame->location].mapping);

    return text_starts_with(module, "libgomp") || text_starts_with(module, "libomp") ||
           text_starts_with(module, "libiomp") ||
           strncasecmp(name, "gomp_", strlen("gomp_")) == 0 || text_starts_with(name, "__kmp");
}

/* A stripped runtime has names only for its entries, and its barriers are not among them. */
bool is_at_barrier(const struct profile *profile, const frame_list *frames)
{
    bool is_innermost = true, seems_so = false;

    ARRAY_EACH (frame, *frames) {
        const char *name = profile_text(profile, frame->name);

        if (!is_openmp(profile, frame)) {
            if (!is_innermost || frame_code_kind(profile, frame) == CODE_OWN)
                break;
            continue;
        }
        if (strstr(name, "barrier"))
            return true;
        if (strstr(name, "critical") || strstr(name, "lock") || strstr(name, "_next"))
            return false;
        seems_so |= is_innermost && is_unnamed(name);
        is_innermost = false;
    }
    return seems_so;
}

static bool has_openmp(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->locations.count; i++)
        if (is_openmp(profile, &(struct frame){location_function(profile, i), .location = i}))
            return true;
    return false;
}

static void note_openmp(const struct profile *profile, const frame_list *frames, const bool *is_own,
                        enum thread_state state, int64_t time, struct thread_facts *facts)
{
    bool is_in_runtime = false, is_called_by_user = false;

    ARRAY_EACH (frame, *frames) {
        const bool is_runtime = is_openmp(profile, frame);

        is_in_runtime |= is_runtime;
        is_called_by_user =
            !is_runtime && (is_called_by_user || is_own[frame->name] ||
                            strcmp(profile_text(profile, frame->name), FRAME_TRUNCATED) == 0);
    }
    facts->is_openmp_worker |= is_in_runtime && !is_called_by_user;
    if (is_at_barrier(profile, frames))
        facts->at_barrier[state] += time;
    else if (is_in_runtime && state == STATE_RUNNING)
        facts->in_parallel += time;
}

enum { STANDS_OUT = 3 }; /* with over this part */

struct tally {
    int64_t commonest, hottest;
};

struct thread_facts *thread_facts_find(const struct run *run)
{
    const struct profile *profile = run->profiles[RUN_WALL];
    struct thread_facts *all = xcalloc(run->threads.count, sizeof *all);
    struct tally *tallies = xcalloc(run->threads.count, sizeof *tallies);
    bool *is_own = own_function_names(profile);
    const bool uses_openmp = has_openmp(profile);
    struct map ran = {0};
    frame_list frames = {0};

    for (size_t i = 0; i < run->threads.count; i++)
        all[i] = (struct thread_facts){"", "", ""};
    for (size_t i = 0; i < run->wall_origins.count; i++) {
        const struct wall_origin origin = run->wall_origins.items[i];
        const int64_t time = profile->samples.items[i].values[TIME_COLUMN];
        struct thread_facts *facts = &all[origin.thread];
        struct tally *tally = &tallies[origin.thread];

        sample_program_frames(profile, &profile->samples.items[i], &frames);
        if (uses_openmp)
            note_openmp(profile, &frames, is_own, origin.state, time, facts);

        const string_id owner = frames.count ? frames.items[frames_owner(&frames, is_own)].name : 0;
        const uint64_t key = pair_key(origin.thread, owner);

        if (!is_own[owner])
            continue;
        if (origin.state == STATE_RUNNING && time) {
            map_put(&ran, key, map_get(&ran, key) + (uint64_t)time);
            if ((int64_t)map_get(&ran, key) > tally->hottest) {
                tally->hottest = (int64_t)map_get(&ran, key);
                facts->hottest =
                    tally->hottest >
                            run->threads.items[origin.thread].wall[STATE_RUNNING] / STANDS_OUT
                        ? profile_text(profile, owner)
                        : "";
            }
        }
        if (time <= tally->commonest ||
            is_admission(profile_text(profile, frames.items[frames.count - 1].name)))
            continue;
        tally->commonest = time;
        facts->place = profile_text(profile, owner);
        ARRAY_EACH (frame, frames)
            facts->start = is_own[frame->name] ? profile_text(profile, frame->name) : facts->start;
    }
    /* The loader runs the runtime's constructor on the first thread, under no code of the user's.
     */
    ARRAY_EACH (thread, run->threads)
        if (thread->tid == run->processes.items[thread->process].pid)
            all[thread - run->threads.items].is_openmp_worker = false;
    ARRAY_FREE(frames);
    map_free(&ran);
    free(is_own);
    free(tallies);
    return all;
}
