#include "report/views.h"

#include "profile/formats/pprof.h"
#include "report/svg/flame.h"

#include <stdatomic.h>

const struct view views[] = {
    {RUN_CPU, "cpu", "CPU time", TIME_COLUMN},
    {RUN_WALL, "wall", "wall time", TIME_COLUMN},
    {RUN_HEAP, "mem", "heap live at the end", INUSE_SPACE},
    {RUN_HEAP, "mem.objects", "blocks live at the end", INUSE_OBJECTS, true},
    {RUN_PEAK, "peak", "heap at its peak", INUSE_SPACE},
    {RUN_GPU, "gpu", "GPU time", TIME_COLUMN},
    {RUN_FIRST_EVENT + EVENT_CYCLES, "cycles", "cycles", TIME_COLUMN},
    {RUN_FIRST_EVENT + EVENT_INSTRUCTIONS, "instructions", "instructions", TIME_COLUMN},
    {RUN_FIRST_EVENT + EVENT_CACHE_MISSES, "cache-misses", "cache misses", TIME_COLUMN},
    {RUN_FIRST_EVENT + EVENT_BRANCH_MISSES, "branch-misses", "branch misses", TIME_COLUMN},
    {RUN_FIRST_EVENT + EVENT_PAGE_FAULTS, "page-faults", "page faults", TIME_COLUMN},
    {RUN_FIRST_EVENT + EVENT_CONTEXT_SWITCHES, "context-switches", "context switches", TIME_COLUMN},
};

static char *title_of(const struct run *run, const struct view *view)
{
    return xasprintf("%s: %s", run->facts.program, view->title);
}

static const char *empty_reason(const struct run *run, const struct view *view)
{
    if (view->profile == RUN_CPU || view->profile == RUN_WALL)
        return "The program ended before anything could be sampled.";
    if (view->profile == RUN_GPU)
        return "No GPU work was seen. The summary says why.";
    if (view->profile >= RUN_FIRST_EVENT)
        return "The event never occurred.";
    return run->heap.samples
               ? "No sampled block was live. The alloc_space column of mem.pprof shows what was "
                 "allocated."
           : run->heap.absence
               ? "The heap was not recorded. The summary says why, and gives resident memory."
               : "No allocation was seen.";
}

static struct call_graph_job *start_graph(const struct run *run, const struct view *view)
{
    char *title = title_of(run, view);
    struct call_graph_job *graph = call_graph_start(
        run->profiles[view->profile],
        &(struct call_graph_options){title, view->column, .empty_reason = empty_reason(run, view)});

    free(title);
    return graph;
}

static void draw_view(struct drawing *drawing, size_t index)
{
    const struct view *view = &views[index];
    const struct profile *profile = drawing->run->profiles[view->profile];
    char *title = title_of(drawing->run, view);

    pprof_encode(profile, &drawing->profiles[index]);
    flame_graph(profile,
                &(struct flame_options){title, view->column, view->profile == RUN_WALL,
                                        .empty_reason = empty_reason(drawing->run, view)},
                &drawing->flames[index]);
    free(title);
}

static void *draw_remaining_views(void *context)
{
    struct drawing *drawing = context;

    for (size_t i; (i = atomic_fetch_add(&drawing->next_view, 1)) < VIEW_COUNT;)
        if (drawing->run->profiles[views[i].profile] && !views[i].is_only_a_graph)
            draw_view(drawing, i);
    return NULL;
}

void views_begin(const struct run *run, struct drawing *drawing)
{
    *drawing = (struct drawing){run};
    drawing->has_helper =
        pthread_create(&drawing->helper, NULL, draw_remaining_views, drawing) == 0;
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (run->profiles[views[i].profile])
            drawing->graphs[i] = start_graph(run, &views[i]);
}

void views_end(struct drawing *drawing)
{
    draw_remaining_views(drawing);
    if (drawing->has_helper)
        pthread_join(drawing->helper, NULL);
}
