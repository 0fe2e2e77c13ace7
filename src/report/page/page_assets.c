#include "base/embed.h"

EMBED(page_html, "page/index.html");
EMBED(page_style, "page/page.css");
EMBED(page_script, "page/main.js");
