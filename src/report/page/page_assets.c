#include "base/embed.h"
#include "report/page/parts.h"

#define PART(name, suffix)                                    \
    EMBED(page_part_##name, "report/web/page/" #name suffix); \
    extern const char page_part_##name[]

EMBED(page_html, "report/web/page/index.html");
PART(theme, ".css");
PART(frame, ".css");
PART(views, ".css");
PART(format, ".mjs");
PART(dom, ".mjs");
PART(data, ".mjs");
PART(metrics, ".mjs");
PART(state, ".mjs");
PART(selection, ".mjs");
PART(stacks, ".mjs");
PART(palette, ".mjs");
PART(tooltip, ".mjs");
PART(flame_tree, ".mjs");
PART(flame, ".mjs");
PART(function_table, ".mjs");
PART(functions, ".mjs");
PART(source, ".mjs");
PART(labels, ".mjs");
PART(findings_cards, ".mjs");
PART(findings, ".mjs");
PART(lanes, ".mjs");
PART(timeline_draw, ".mjs");
PART(timeline, ".mjs");
PART(toolbar, ".mjs");
PART(keyboard, ".mjs");
PART(main, ".mjs");

const char *const page_styles[] = {page_part_theme, page_part_frame, page_part_views, NULL};

const char *const page_scripts[] = {
    page_part_format,    page_part_dom,        page_part_data,          page_part_metrics,
    page_part_state,     page_part_selection,  page_part_stacks,        page_part_palette,
    page_part_tooltip,   page_part_flame_tree, page_part_flame,         page_part_function_table,
    page_part_functions, page_part_source,     page_part_labels,        page_part_findings_cards,
    page_part_findings,  page_part_lanes,      page_part_timeline_draw, page_part_timeline,
    page_part_toolbar,   page_part_keyboard,   page_part_main,          NULL};
