#include "base/embed.h"

EMBED(change_page_html, "change/index.html");
EMBED(change_page_style, "change/change.css");
EMBED(change_page_script, "change/main.js");
