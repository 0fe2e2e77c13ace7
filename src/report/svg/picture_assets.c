#include "base/embed.h"

EMBED(picture_style, "report/web/picture.css");
EMBED(flame_style, "report/web/flame.css");
EMBED(flame_script, "report/web/flame.js");
EMBED(call_graph_style, "report/web/call_graph.css");
EMBED(call_graph_script, "report/web/call_graph.js");
