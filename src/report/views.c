#include "report/views.h"

#include "base/clock.h"
#include "profile/filter.h"
#include "profile/formats/pprof.h"
#include "report/svg/flame.h"

#include <stdatomic.h>

#define LAYOUT_TIME_LIMIT (10 * SECOND)

static enum run_profile kind_of(size_t view)
{
    return view == BLOCKS_VIEW ? RUN_HEAP : (enum run_profile)view;
}

const char *view_file(size_t view)
{
    return view == BLOCKS_VIEW ? "mem.objects" : profile_kinds[view].file;
}

static const struct profile *shown_profile(const struct drawing *drawing, enum run_profile kind)
{
    return kind == RUN_WALL && drawing->busy_wall ? drawing->busy_wall
                                                  : drawing->run->profiles[kind];
}

static char *title_of(const struct drawing *drawing, size_t view)
{
    return xasprintf("%s: %s%s", drawing->run->facts.program,
                     view == BLOCKS_VIEW ? "blocks live at the end" : profile_kinds[view].title,
                     view == RUN_WALL && drawing->busy_wall ? WITHOUT_IDLE : "");
}

static const char *empty_reason(const struct run *run, enum run_profile kind)
{
    if (profile_kinds[kind].bit != PROFILE_HEAP || run->heap.samples)
        return profile_kinds[kind].if_empty;
    return run->heap.absence
               ? "The heap was not recorded. The summary says why, and gives resident memory."
               : "No allocation was seen.";
}

bool view_exists(const struct run *run, size_t view)
{
    return run->profiles[kind_of(view)];
}

static void add_graph(const struct drawing *drawing, size_t view)
{
    const struct run *run = drawing->run;
    const enum run_profile kind = kind_of(view);
    char *title = title_of(drawing, view);

    call_graphs_add(
        drawing->graphs, shown_profile(drawing, kind),
        &(struct call_graph_options){title, view == BLOCKS_VIEW ? INUSE_OBJECTS : kind_column(kind),
                                     .empty_reason = empty_reason(run, kind)});
    free(title);
}

static void draw_view(struct drawing *drawing, enum run_profile kind)
{
    const struct profile *profile = drawing->run->profiles[kind];
    char *title = title_of(drawing, kind);

    pprof_encode(profile, &drawing->profiles[kind]);
    flame_graph(shown_profile(drawing, kind),
                &(struct flame_options){title, kind_column(kind),
                                        profile_kinds[kind].shape == SHAPE_SPANS,
                                        .empty_reason = empty_reason(drawing->run, kind)},
                &drawing->flames[kind]);
    free(title);
}

static void *draw_remaining_views(void *context)
{
    struct drawing *drawing = context;

    for (size_t i; (i = atomic_fetch_add(&drawing->next_view, 1)) < RUN_PROFILE_LIMIT;)
        if (drawing->run->profiles[i])
            draw_view(drawing, kind_of(i));
    return NULL;
}

void views_begin(const struct run *run, struct call_graphs *graphs, struct drawing *drawing)
{
    *drawing = (struct drawing){
        run, run->profiles[RUN_WALL] ? profile_without_idle(run->profiles[RUN_WALL]) : NULL};
    drawing->has_helper =
        pthread_create(&drawing->helper, NULL, draw_remaining_views, drawing) == 0;
    drawing->graphs = graphs ? graphs : call_graphs_new();
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (view_exists(run, i))
            add_graph(drawing, i);
    call_graphs_start(drawing->graphs, LAYOUT_TIME_LIMIT);
}

void views_end(struct drawing *drawing)
{
    draw_remaining_views(drawing);
    if (drawing->has_helper)
        pthread_join(drawing->helper, NULL);
    profile_free(drawing->busy_wall);
}
