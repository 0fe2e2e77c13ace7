/* A flame graph as text: callers above callees, with recursion folded. */
#ifndef VIGIL_REPORT_TEXT_CALL_TREE_H
#define VIGIL_REPORT_TEXT_CALL_TREE_H

#include "base/buffer.h"
#include "base/text/json.h"
#include "profile/profile.h"
#include "report/text/terminal.h"

struct call_tree_options {
    size_t column;
    size_t rows;   /* The costliest are kept. */
    bool own_code; /* as for a flame graph */
};

void call_tree_text(const struct profile *profile, const struct call_tree_options *options,
                    const struct terminal *terminal, struct buffer *out);
/* Adds the rows, depth first, to an open array. */
void call_tree_json(const struct profile *profile, const struct call_tree_options *options,
                    struct json *json);

#endif
