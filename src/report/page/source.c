/* The page's source text: sampled lines and a few around them, the costliest files first. A page
 * gets mailed, so no more of a file goes in than that; and text that may not be what ran is left
 * out or marked. */
#include "report/page/parts.h"

#include "base/clock.h"
#include "base/text/escape.h"
#include "report/source.h"

#include <sys/stat.h>

enum { CONTEXT = 3, LONGEST_LINE = 240, MOST_TEXT = 2 << 20 };

struct sampled_file {
    uint32_t name;
    double weight;
    const char *binary;
    uint32_t last_line;
    ARRAY(uint32_t) frames;
};

typedef ARRAY(struct sampled_file) file_list;

ORDER(heaviest_first, struct sampled_file, COMPARE(b->weight, a->weight))

/* A relative name could be found in the current folder and yet be another program's file. */
static void find_files(const struct page_stacks *stacks, file_list *files)
{
    struct map indexes = {0};

    for (uint32_t i = 0; i < stacks->uses.count; i++) {
        const struct page_frame *frame = interned_bytes(&stacks->frames, i);
        const struct frame_use *use = &stacks->uses.items[i];

        if (!frame->line || *(const char *)interned_bytes(&stacks->strings, frame->file) != '/')
            continue;
        if (!map_get(&indexes, frame->file))
            map_put(&indexes, frame->file, files->count + 1);

        const size_t index = map_get(&indexes, frame->file) - 1;
        struct sampled_file *file = ARRAY_AT(*files, index);

        file->name = frame->file;
        file->binary = use->binary;
        file->weight += use->weight;
        file->last_line = MAX(file->last_line, frame->line);
        ARRAY_PUSH(file->frames, i);
    }
    ARRAY_SORT(*files, heaviest_first);
    map_free(&indexes);
}

static void add_lines(const struct page_stacks *stacks, const struct sampled_file *file,
                      const struct source *source, struct json *json)
{
    const size_t count = source->lines.count;
    bool *is_wanted = xcalloc(count + 1, sizeof *is_wanted);
    struct buffer text = {0}, key = {0};

    ARRAY_EACH (id, file->frames) {
        const size_t line = ((const struct page_frame *)interned_bytes(&stacks->frames, *id))->line;

        for (size_t i = MAX(line, CONTEXT) - CONTEXT; i <= MIN(line + CONTEXT, count); i++)
            is_wanted[i] = true;
        if (stacks->uses.items[*id].start_line <= count)
            is_wanted[stacks->uses.items[*id].start_line] = true;
    }
    json_open_object(json, "lines");
    for (size_t line = 1; line <= count; line++) {
        if (!is_wanted[line])
            continue;
        text.size = key.size = 0;
        source_add_line(source, line, &text);
        if (text.size > LONGEST_LINE) {
            for (text.size = LONGEST_LINE; (text.bytes[text.size] & 0xc0) == 0x80;)
                text.size--;
            buffer_add_text(&text, "\u2026");
        }
        buffer_printf(&key, "%zu", line);
        json_string(json, buffer_text(&key), buffer_text(&text));
    }
    json_close(json);
    buffer_free(&text);
    buffer_free(&key);
    free(is_wanted);
}

static void add_file(const struct run *run, const struct page_stacks *stacks,
                     const struct sampled_file *file, bool has_room, struct json *json)
{
    const char *name = interned_bytes(&stacks->strings, file->name), *status = "full";
    struct source source = {0};

    json_open_object(json, NULL);
    json_integer(json, "file", file->name);
    if (has_room && !source_open(&source, name, NULL, 0)) {
        status = "missing";
    } else if (has_room) {
        const enum source_doubt doubt =
            source_doubt(&source, run->facts.started, file->last_line, file->binary);

        status = doubt == SOURCE_FITS ? "whole" : doubt == SOURCE_AFTER_BUILD ? "newer" : "changed";
        if (doubt == SOURCE_FITS || doubt == SOURCE_AFTER_BUILD)
            add_lines(stacks, file, &source, json);
    }
    json_string(json, "status", status);
    json_close(json);
    source_close(&source);
}

void page_add_sources(const struct run *run, const struct page_stacks *stacks, struct json *json)
{
    const size_t limit = json->out->size + MOST_TEXT;
    file_list files = {0};

    find_files(stacks, &files);
    json_open_array(json, "sources");
    ARRAY_EACH (file, files) {
        add_file(run, stacks, file, json->out->size < limit, json);
        ARRAY_FREE(file->frames);
    }
    json_close(json);
    ARRAY_FREE(files);
}
