#include "report/text/terminal.h"

#include "base/array.h"
#include "base/text/units.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 100, NARROWEST = 40, WIDEST = 1000 };

static size_t width_of(int fd)
{
    const char *columns = getenv("COLUMNS");
    struct winsize window;
    int64_t width;

    if (ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col)
        width = window.ws_col;
    else if (!columns || !parse_count(columns, &width))
        width = USUAL_WIDTH;
    return (size_t)MIN(MAX(width, NARROWEST), WIDEST);
}

struct terminal terminal_of(int fd)
{
    const char *kind = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    const bool interactive = isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
    const bool colour = interactive && !(no_colour && *no_colour);

    return (struct terminal){
        .interactive = interactive,
        .colour = colour,
        .width = width_of(fd),
        .bold = colour ? "\033[1m" : "",
        .dim = colour ? "\033[2m" : "",
        .red = colour ? "\033[31m" : "",
        .green = colour ? "\033[32m" : "",
        .yellow = colour ? "\033[33m" : "",
        .cyan = colour ? "\033[36m" : "",
        .reset = colour ? "\033[0m" : "",
    };
}
