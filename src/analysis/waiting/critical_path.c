/* Walks back from the end. A thread is on the path until its latest wait that another ended; then
 * that other is, and at a thread's birth, whoever started it. The recorder says who ended a wait
 * for a lock, a thread or a pipe. A build tool waits in many ways, so the end of a child counts
 * whenever its parent had nothing of its own to do just then. */
#include "analysis/waiting/critical_path.h"

enum { NONE = 0 };

/* Indexes in here are plus one, so that 0 is NONE. */
struct edge {
    int64_t from, time; /* The wait lasted between these. */
    size_t target;      /* a thread */
    size_t next;        /* the next earlier one of the same owner */
    size_t *owner;
    bool is_exit;
};

struct lineage {
    size_t first_image, last_image, main_thread;
    size_t exits; /* the edges of its children's ends, in its first image */
};

struct walk {
    const struct run *run;
    struct lineage *processes;
    size_t *wakes; /* the edges of each thread */
    ARRAY(struct edge) edges;
    struct map own_time; /* by thread and bucket */
};

static size_t previous_image(const struct run *run, size_t index)
{
    const struct run_process *process = &run->processes.items[index];

    return process->parent && process->parent <= index &&
                   run->processes.items[process->parent - 1].pid == process->pid
               ? process->parent
               : NONE;
}

static void find_lineages(struct walk *walk)
{
    const struct run *run = walk->run;

    for (size_t i = 0; i < run->processes.count; i++) {
        const size_t previous = previous_image(run, i);
        const size_t first = previous ? walk->processes[previous - 1].first_image : i + 1;

        walk->processes[i].first_image = first;
        walk->processes[first - 1].last_image = i + 1;
    }
    for (size_t i = 0; i < run->threads.count; i++) {
        const struct run_thread *thread = &run->threads.items[i];
        size_t *main = &walk->processes[thread->process].main_thread;

        if (!*main || thread->task == 1 ||
            (thread->tid == run->processes.items[thread->process].pid &&
             run->threads.items[*main - 1].task != 1))
            *main = i + 1;
    }
}

ORDER(earliest_first, struct edge, COMPARE(a->time, b->time))

static void find_edges(struct walk *walk)
{
    const struct run *run = walk->run;

    ARRAY_EACH (wake, run->wakes) {
        const struct run_thread *waker = &run->threads.items[wake->waker];

        if (wake->waker != wake->waiter && (waker->tid || waker->task > 0))
            ARRAY_PUSH(walk->edges,
                       (struct edge){wake->time - wake->duration, wake->time, wake->waker + 1, NONE,
                                     &walk->wakes[wake->waiter]});
    }
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct run_process *child = &run->processes.items[i];
        const size_t last = walk->processes[i].last_image;

        if (!last || !child->parent || !walk->processes[last - 1].main_thread)
            continue;

        const int64_t ended = run->processes.items[last - 1].ended;
        const size_t parent = walk->processes[child->parent - 1].first_image;

        /* One that outlives its parent held nobody up. */
        if (ended < run->duration || run->end.ending == ENDING_LEFT_RUNNING)
            ARRAY_PUSH(walk->edges,
                       (struct edge){child->began, ended, walk->processes[last - 1].main_thread,
                                     NONE, &walk->processes[parent - 1].exits, true});
    }
    ARRAY_SORT(walk->edges, earliest_first);
    for (size_t i = 0; i < walk->edges.count; i++) {
        walk->edges.items[i].next = *walk->edges.items[i].owner;
        *walk->edges.items[i].owner = i + 1;
    }
}

static void find_own_time(struct walk *walk, struct critical_path *path)
{
    const struct run *run = walk->run;
    const int64_t length = run->timeline.bucket_length;
    int64_t running[TIMELINE_BUCKETS] = {0};

    ARRAY_EACH (entry, run->timeline.entries[RUN_WALL]) {
        const struct wall_origin origin = run->wall_origins.items[entry->sample];
        const uint64_t key = pair_key(origin.thread, entry->bucket);

        running[entry->bucket] += origin.state == STATE_RUNNING ? entry->value : 0;
        if (origin.state <= STATE_SLEEP || origin.descriptor == DESCRIPTOR_FILE)
            map_put(&walk->own_time, key, map_get(&walk->own_time, key) + (uint64_t)entry->value);
    }
    for (size_t i = 0; i < TIMELINE_BUCKETS; i++)
        path->one_cpu_time += running[i] <= length + length / 5 ? length : 0;
    path->one_cpu_time = MIN(path->one_cpu_time, run->duration - run->start);
}

/* Wall time is placed to within a visit, so a moment well before the child's end is asked too. */
static bool has_own_time(const struct walk *walk, size_t thread, int64_t time)
{
    const int64_t length = walk->run->timeline.bucket_length;
    const int64_t bucket = MIN(MAX(time - walk->run->start, 0) / length, TIMELINE_BUCKETS - 1);

    return (int64_t)map_get(&walk->own_time, pair_key((uint32_t)thread, (uint32_t)bucket)) >
           length / 2;
}

/* Wall time is placed only this well. */
static int64_t blur(const struct run *run)
{
    return run->timeline.bucket_length + 2 * run->facts.wall_period;
}

static bool was_waiting(const struct walk *walk, size_t thread, const struct edge *exit)
{
    return !has_own_time(walk, thread, exit->time) ||
           !has_own_time(walk, thread,
                         MAX(exit->time - blur(walk->run), exit->from / 2 + exit->time / 2));
}

/* Takes the latest edge that leads away from the thread between `born` and `time`, or NULL. Time
 * only goes back, so the edges that it passes over are of no more use. */
static const struct edge *take_edge(struct walk *walk, size_t thread, int64_t born, int64_t time)
{
    const size_t first = walk->processes[walk->run->threads.items[thread].process].first_image;
    size_t *wake = &walk->wakes[thread], *exit = &walk->processes[first - 1].exits;
    const struct edge *edges = walk->edges.items;

    while (*wake && edges[*wake - 1].from >= time)
        *wake = edges[*wake - 1].next;
    while (*exit && edges[*exit - 1].time >= MAX(born, *wake ? edges[*wake - 1].time : 0) &&
           (edges[*exit - 1].time > time || !was_waiting(walk, thread, &edges[*exit - 1])))
        *exit = edges[*exit - 1].next;

    size_t *latest = *exit > *wake ? exit : wake;
    const struct edge *edge = *latest ? &edges[*latest - 1] : NULL;

    if (!edge || edge->time < born)
        return NULL;
    *latest = edge->next;
    return edge;
}

/* A server that ends soon after its parent's other child was told to: it decided only that much.
 * Returns the time of that other end, or 0. */
static int64_t when_dismissed(const struct walk *walk, const struct edge *edge)
{
    const struct run_thread *thread = &walk->run->threads.items[edge->target - 1];
    const struct edge *earlier = edge->next ? &walk->edges.items[edge->next - 1] : NULL;
    const int64_t life = edge->time - edge->from;

    return edge->is_exit && earlier && (thread->is_idle || thread->wall[STATE_POLL] > life / 2) &&
                   edge->time - earlier->time < life / 4
               ? earlier->time
               : 0;
}

/* A helper whose wait has no known cause, but ends just as its waiter stops working, was told to go
 * on by that waiter. Returns when, or 0. */
static int64_t when_called_on(const struct walk *walk, size_t waiter, const struct edge *edge)
{
    const size_t helper = edge->target - 1;
    const int64_t before = edge->from - blur(walk->run), after = edge->from + blur(walk->run);
    size_t wake = walk->wakes[helper];

    while (wake && walk->edges.items[wake - 1].from >= edge->time)
        wake = walk->edges.items[wake - 1].next;
    if (edge->is_exit || walk->run->threads.items[helper].began > before ||
        (wake && walk->edges.items[wake - 1].time > before))
        return 0;
    return has_own_time(walk, waiter, before) && !has_own_time(walk, helper, before) &&
                   (edge->time <= after || has_own_time(walk, helper, after))
               ? edge->from
               : 0;
}

static void add_step(struct critical_path *path, const struct run_thread *thread, int64_t start,
                     int64_t end)
{
    struct path_step *later = path->steps.count ? &path->steps.items[path->steps.count - 1] : NULL;

    if (later && later->thread == thread)
        later->start = start;
    else if (start < end)
        ARRAY_PUSH(path->steps, (struct path_step){thread, start, end});
}

/* The command, unless the run waited for a process that outlived it. */
static size_t last_thread(const struct walk *walk)
{
    const struct run *run = walk->run;
    size_t last = walk->processes[0].last_image - 1;
    const int64_t margin = run->duration - (run->duration - run->start) / 20;

    for (size_t i = 0; i < run->processes.count; i++)
        if (run->processes.items[last].ended < margin && run->processes.items[i].pid &&
            walk->processes[i].main_thread &&
            run->processes.items[i].ended > run->processes.items[last].ended)
            last = i;
    return walk->processes[last].main_thread;
}

static void walk_back(struct walk *walk, struct critical_path *path)
{
    const struct run *run = walk->run;
    /* A damaged recording can make processes each other's parents. */
    size_t moves = 2 * walk->edges.count + 2 * run->threads.count;
    int64_t time = run->duration;

    for (size_t at = last_thread(walk); at && time > run->start && moves-- > 0;) {
        const struct run_thread *thread = &run->threads.items[at - 1];
        const struct run_process *process = &run->processes.items[thread->process];
        const size_t main = walk->processes[thread->process].main_thread;
        const size_t parent =
            process->parent ? walk->processes[process->parent - 1].main_thread : NONE;
        const size_t starter = at != main        ? main
                               : parent          ? parent
                               : thread->process ? walk->processes[0].main_thread
                                                 : NONE;
        const int64_t born = at != main ? thread->began : starter ? process->began : run->start;
        const struct edge *edge = take_edge(walk, at - 1, born, time);
        const int64_t start = MAX(MIN(edge ? edge->time : born, time), run->start);

        add_step(path, thread, start, time);
        time = start;

        const int64_t dismissed =
            edge ? when_dismissed(walk, edge) ?: when_called_on(walk, at - 1, edge) : 0;

        if (dismissed > run->start) {
            add_step(path, &run->threads.items[edge->target - 1], dismissed, time);
            time = dismissed;
        } else {
            at = edge ? edge->target : starter;
        }
    }
}

ORDER(longest_first, struct path_share, COMPARE(b->time, a->time))

ORDER(by_start, struct path_step, COMPARE(a->start, b->start))

static void sum_shares(struct critical_path *path)
{
    struct map indexes = {0};

    ARRAY_EACH (step, path->steps) {
        if (!map_get(&indexes, (uintptr_t)step->thread)) {
            ARRAY_PUSH(path->shares, (struct path_share){step->thread, step->start});
            map_put(&indexes, (uintptr_t)step->thread, path->shares.count);
        }
        path->shares.items[map_get(&indexes, (uintptr_t)step->thread) - 1].time +=
            step->end - step->start;
    }
    ARRAY_SORT(path->shares, longest_first);
    map_free(&indexes);
}

void critical_path_find(const struct run *run, struct critical_path *path)
{
    struct walk walk = {run, xcalloc(run->processes.count, sizeof *walk.processes),
                        xcalloc(run->threads.count, sizeof *walk.wakes)};

    *path = (struct critical_path){0};
    if (run->processes.count) {
        find_lineages(&walk);
        find_edges(&walk);
        find_own_time(&walk, path);
        walk_back(&walk, path);
        ARRAY_SORT(path->steps, by_start);
        sum_shares(path);
    }
    free(walk.processes);
    free(walk.wakes);
    ARRAY_FREE(walk.edges);
    map_free(&walk.own_time);
}

void critical_path_free(struct critical_path *path)
{
    ARRAY_FREE(path->steps);
    ARRAY_FREE(path->shares);
}
