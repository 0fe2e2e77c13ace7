#include "report/svg/picture.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "recording/kinds.h"

enum { EMPTY_WIDTH = 800, EMPTY_COLUMNS = 104, LINE_HEIGHT = 20, MOST_LINES = 12 };

size_t picture_add_name(struct buffer *svg, const char *name, size_t columns)
{
    struct buffer fitted = {0};
    const size_t used = text_add_short_name(&fitted, name, columns);

    text_add_xml(svg, buffer_text(&fitted));
    buffer_free(&fitted);
    return used;
}

void picture_open(struct buffer *svg, const struct picture *picture)
{
    const char *title = picture->title ? picture->title : "Profile";
    const size_t room = (size_t)picture->width - 2 * PICTURE_MARGIN;

    buffer_printf(svg,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                  "viewBox=\"0 0 %d %d\">\n<title>",
                  picture->width, picture->height, picture->width, picture->height);
    picture_add_name(svg, title, 200);
    buffer_printf(svg,
                  "</title>\n<style><![CDATA[\n%s%s]]></style>\n"
                  "<rect id=\"paper\" width=\"100%%\" height=\"100%%\"/>\n"
                  "<text id=\"heading\" x=\"%d\" y=\"30\">",
                  picture_style, picture->style, PICTURE_MARGIN);
    picture_add_name(svg, title, MIN(room / 11, 70));
    buffer_printf(svg, "</text>\n<text id=\"subtitle\" class=\"note\" x=\"%d\" y=\"50\">",
                  PICTURE_MARGIN);
    picture_add_name(svg, picture->subtitle, 200);
    buffer_add_text(svg, "</text>\n");
}

void picture_add_key(struct buffer *svg, int *x, const char *kind, const char *meaning)
{
    buffer_printf(svg,
                  "<g class=\"key %s\"><rect x=\"%d\" y=\"63\" width=\"11\" height=\"11\" "
                  "rx=\"2\"/><text class=\"note\" x=\"%d\" y=\"73\">",
                  kind, *x, *x + 16);
    text_add_xml(svg, meaning);
    buffer_add_text(svg, "</text></g>\n");
    *x += 36 + (int)(6.4 * (double)text_width(meaning));
}

void picture_empty(struct buffer *svg, const char *title, const char *reason)
{
    struct buffer body = {0};
    int lines = 0;

    for (const char *at = reason ? reason : "The profile has no samples of this type.";
         *at && lines < MOST_LINES; at += strspn(at, " ")) {
        size_t length = strnlen(at, EMPTY_COLUMNS);
        const char *space = at[length] ? memrchr(at, ' ', length) : NULL;
        char *line = xasprintf("%.*s", (int)(space ? (size_t)(space - at) : length), at);

        buffer_printf(&body, "<text class=\"reason\" x=\"%d\" y=\"%d\">", PICTURE_MARGIN,
                      PICTURE_TOP + LINE_HEIGHT * lines++);
        text_add_xml(&body, line);
        buffer_add_text(&body, "</text>\n");
        at += strlen(line);
        free(line);
    }
    picture_open(svg, &(struct picture){EMPTY_WIDTH, PICTURE_TOP + LINE_HEIGHT * lines + 4, title,
                                        "Nothing to draw", ""});
    buffer_printf(svg, "%s</svg>\n", buffer_text(&body));
    buffer_free(&body);
}

char *describe_value(const struct profile *profile, size_t column, int64_t value)
{
    const char *type = profile_text(profile, profile->types[column].type);
    const char *unit = profile_text(profile, profile->types[column].unit);
    const struct amount amount = format_value(value, unit);

    return xasprintf("%s %s%s", amount.text,
                     unit_nanoseconds(unit) || unit_bytes(unit) ? "of " : "",
                     sample_type_title(type) ?: type);
}
