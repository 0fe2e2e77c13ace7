#include "base/embed.h"

EMBED(picture_style, "svg/picture.css");
EMBED(flame_style, "svg/flame.css");
EMBED(flame_script, "svg/flame.js");
EMBED(call_graph_style, "svg/call_graph.css");
EMBED(call_graph_script, "svg/call_graph.js");
