/* What the parts of page_write share. */
#ifndef VIGIL_REPORT_PAGE_PARTS_H
#define VIGIL_REPORT_PAGE_PARTS_H

#include "base/intern.h"
#include "base/text/json.h"
#include "profile/load/run.h"

/* The flags of a frame; data.mjs has the same. */
enum { PAGE_INLINED = 1, PAGE_RUNTIME = 2, PAGE_ADMISSION = 4, PAGE_PROGRAM = 8 };

/* Texts are indexes into the page's strings. */
struct page_frame {
    uint32_t name, file, line, flags;
};

struct frame_use {
    double weight;       /* its share of each profile, summed */
    const char *binary;  /* the file of its code, or "" */
    uint32_t start_line; /* of its function */
};

/* The stacks of every profile, as one tree of frames. */
struct page_stacks {
    size_t most_nodes; /* set by the caller */
    struct intern_table strings, frames, label_sets;
    ARRAY(struct frame_use) uses; /* for each frame */
    struct map children;          /* a node and a frame, to the node below; the root is node 0 */
    struct buffer parents, node_frames, samples;
    bool is_pruned;
};

/* stacks.c. Adds the frames, nodes, label sets and each profile's samples to `tables`. */
void page_add_stacks(const struct run *run, struct page_stacks *stacks, struct buffer *tables);
void page_stacks_free(struct page_stacks *stacks);

/* timeline.c */
void page_add_timeline(const struct run *run, struct intern_table *strings, struct json *json,
                       struct buffer *tables);

/* source.c */
void page_add_sources(const struct run *run, const struct page_stacks *stacks, struct json *json);

/* page.c. Adds a template up to its next {{slot}}, and steps past that. */
void page_add_up_to_slot(const char **template, struct buffer *out);

/* page_assets.c */
extern const char page_html[], page_style[], page_script[];

#endif
