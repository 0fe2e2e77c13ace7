#include "profile/job/rank_list.h"

#include "base/file.h"
#include "base/text/escape.h"

#include <ctype.h>
#include <dirent.h>

enum { MOST_RANGES_SHOWN = 12 };

struct range {
    int first, last, step;
};

static bool read_number(const char **at, int *number)
{
    const char *start = *at;

    for (*number = 0; isdigit((unsigned char)**at) && *number < RANK_LIMIT; ++*at)
        *number = *number * 10 + (**at - '0');
    return *at > start && *number < RANK_LIMIT;
}

static bool skip(const char **at, char separator)
{
    return **at == separator && ++*at;
}

/* Steps past one range and its comma. */
static bool read_range(const char **at, struct range *range)
{
    if (!read_number(at, &range->first))
        return false;
    range->last = range->first;
    range->step = 1;
    if (skip(at, '-') &&
        (!read_number(at, &range->last) || (skip(at, ':') && !read_number(at, &range->step))))
        return false;
    return range->last >= range->first && range->step > 0 && (!**at || (skip(at, ',') && **at));
}

bool rank_list_is_valid(const char *list)
{
    for (struct range range; list && *list;)
        if (!read_range(&list, &range))
            return false;
    return true;
}

bool rank_list_has(const char *list, int rank)
{
    if (!list || !*list)
        return true;
    for (struct range range; read_range(&list, &range);)
        if (rank >= range.first && rank <= range.last && (rank - range.first) % range.step == 0)
            return true;
    return false;
}

int rank_list_first(const char *list)
{
    int first = list && *list ? RANK_LIMIT : 0;

    for (struct range range; list && read_range(&list, &range);)
        first = MIN(first, range.first);
    return first;
}

void rank_array_describe(const rank_array *ranks, struct buffer *out)
{
    size_t next = 0;

    buffer_add_text(out, ranks->count == 1 ? "rank" : "ranks");
    for (size_t shown = 0; next < ranks->count && shown < MOST_RANGES_SHOWN; shown++) {
        const int first = ranks->items[next++];
        int last = first;

        while (next < ranks->count && ranks->items[next] == last + 1)
            last = ranks->items[next++];
        buffer_printf(out, "%s %d", shown ? "," : "", first);
        if (last > first)
            buffer_printf(out, "-%d", last);
    }
    if (next < ranks->count)
        buffer_printf(out, " and %zu more", ranks->count - next);
}

static int ascending(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

rank_array ranks_in_folder(const char *folder)
{
    DIR *listing = opendir(folder);
    rank_array ranks = {0};

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *digits = entry->d_name + strlen("rank-"), *at = digits;
        int rank;

        if (!text_starts_with(entry->d_name, "rank-") || !read_number(&at, &rank) || *at ||
            (digits[0] == '0' && digits[1]))
            continue;

        char *recording = xasprintf("%s/%s/recording", folder, entry->d_name);

        if (is_folder(recording))
            ARRAY_PUSH(ranks, rank);
        free(recording);
    }
    if (listing)
        closedir(listing);
    ARRAY_SORT(ranks, ascending);
    return ranks;
}
