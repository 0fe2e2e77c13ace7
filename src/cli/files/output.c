#include "cli/files/output.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "cli/messages.h"
#include "profile/formats/folded.h"
#include "profile/formats/gzip.h"
#include "profile/formats/pprof.h"
#include "profile/regroup.h"
#include "report/own_files.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static bool is_named_gzip(const char *path)
{
    return text_ends_with(path, ".gz");
}

const char *output_suffix(const char *path, const char *const *suffixes)
{
    const size_t length = strlen(path) - (is_named_gzip(path) ? strlen(".gz") : 0);

    for (; *suffixes; suffixes++) {
        const size_t size = strlen(*suffixes);

        if (length >= size && strncasecmp(path + length - size, *suffixes, size) == 0)
            break;
    }
    return *suffixes;
}

void write_output(const char *path, struct buffer *content)
{
    struct error error;

    if (is_named_gzip(path) && !is_gzip(content->bytes, content->size)) {
        struct buffer packed = {0};

        gzip_compress(content->bytes, content->size, &packed);
        buffer_free(content);
        *content = packed;
    }
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error with a message */
    if (strcmp(path, "-") != 0) {
        if (!file_write(path, content->bytes, content->size, &error))
            quit("%s", error.text);
    } else if (is_gzip(content->bytes, content->size) && isatty(STDOUT_FILENO)) {
        quit("a pprof file is not for a terminal; name a file with -o, or add --to folded");
    } else if (!write_fully(STDOUT_FILENO, content->bytes, content->size)) {
        quit("cannot write to standard output: %s", strerror(errno));
    }
    buffer_free(content);
}

void write_picture(const char *path, const struct input *input, const char *suffix,
                   struct buffer *content)
{
    static const char *const not_svg[] = {".png",  ".jpg", ".jpeg",  ".gif",    ".pdf",
                                          ".html", ".dot", ".pprof", ".folded", ".json",
                                          ".csv",  ".txt", NULL};
    const char *name = strcmp(input->path, "-") == 0 ? "stdin" : path_last_part(input->path);
    const size_t dropped = text_ends_with(name, ".pprof") ? strlen(".pprof") : 0;
    char *usual = xasprintf("%.*s.%s", (int)(strlen(name) - dropped), name, suffix);

    if (path && output_suffix(path, not_svg))
        quit("the picture is an SVG file, so it does not belong in %s; name a file.svg", path);

    char *chosen = path ? xstrdup(path) : own_picture_prepare(usual, content);

    write_output(chosen, content);
    if (!path && strcmp(chosen, usual) != 0)
        print_note("wrote %s, because %s is taken", chosen, usual);
    else if (!path)
        print_note("wrote %s", chosen);
    free(chosen);
    free(usual);
}

enum output_format output_format_of(const char *path, const char *name)
{
    const char *suffix = output_suffix(path, (const char *[]){".json", ".html", ".csv", NULL});

    if (name && strcmp(name, "pprof") != 0 && strcmp(name, "folded") != 0)
        quit("--to takes pprof or folded (or trace, in `vigil convert`), and not '%s'", name);
    if (name)
        return strcmp(name, "folded") == 0 ? OUTPUT_FOLDED : OUTPUT_PPROF;
    if (output_suffix(path, (const char *[]){".svg", ".dot", ".png", ".pdf", NULL}))
        quit("%s is a picture's name; `vigil flame` and `vigil graph` draw pictures", path);
    if (suffix)
        quit("a profile is written as .pprof or .folded, and not as %s; `vigil top --json` gives "
             "its table",
             suffix);
    return output_suffix(path, (const char *[]){".folded", ".collapsed", ".txt", NULL})
               ? OUTPUT_FOLDED
               : OUTPUT_PPROF;
}

void write_profile(const char *path, enum output_format format, struct profile *profile)
{
    struct buffer content = {0};

    if (format == OUTPUT_PPROF) {
        pprof_encode(profile, &content);
    } else {
        profile_name_addresses(profile);
        if (folded_write(profile, profile_default_column(profile), &content))
            print_warning("folded stacks cannot be negative, so those were left out");
        if (!content.size)
            buffer_add_text(&content, "[no stack] 0\n");
    }
    write_output(path, &content);
}
