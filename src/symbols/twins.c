#include "symbols/twins.h"

#include "base/buffer.h"
#include "base/text/demangle.h"

enum { LONGEST_LIST = 100, MOST_ALIASES = 256 };

/* C libraries give one function several names on purpose: reserved, weak and old ones, and
 * variations such as open64. */
static bool is_mere_alias(const struct symbol *symbol, const char *name, bool is_library)
{
    if (is_mangled(symbol->name))
        return false;
    return !symbol->is_function || symbol->is_weak || *symbol->name == '_' ||
           strchr(symbol->name, '@') ||
           (is_library && (strstr(symbol->name, name) || strstr(name, symbol->name)));
}

static int alphabetically(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *name_with_twins(const struct symbol_table *table, uint64_t address, const char *name,
                            bool is_library, struct arena *arena)
{
    const struct symbol *aliases[MOST_ALIASES], *symbol;
    const char *twins[MOST_ALIASES];
    size_t alias_count = 0, count = 0, unlisted = 0;
    bool is_own_name_plain = false;

    for (size_t place = 0;
         alias_count < MOST_ALIASES && (symbol = symbol_table_next_alias(table, address, &place));)
        if (!alias_count || strcmp(symbol->name, aliases[0]->name) != 0)
            aliases[alias_count++] = symbol;
    for (size_t i = 0; alias_count > 1 && i < alias_count; i++) {
        const char *twin = demangle(plain_symbol(aliases[i]->name, arena), arena);

        if (strcmp(twin, name) == 0)
            is_own_name_plain |= !is_mere_alias(aliases[i], name, false);
        else if (!is_mere_alias(aliases[i], name, is_library))
            twins[count++] = twin;
    }
    if (!count || !is_own_name_plain)
        return name;

    struct buffer list = {0};

    qsort((void *)twins, count, sizeof *twins, alphabetically);
    for (size_t i = 0; i < count; i++) {
        if (i && strcmp(twins[i], twins[i - 1]) == 0)
            continue;
        if (list.size + strlen(twins[i]) > LONGEST_LIST)
            unlisted++;
        else
            buffer_printf(&list, "%s%s", list.size ? ", " : "", twins[i]);
    }
    if (unlisted)
        buffer_printf(&list, "%s%zu%s %s", list.size ? ", " : "", unlisted,
                      alias_count == MOST_ALIASES ? "+" : "", unlisted > 1 ? "others" : "other");

    char *text = xasprintf("%s (or %s)", name, buffer_text(&list));
    const char *kept = arena_copy(arena, text, strlen(text));

    buffer_free(&list);
    free(text);
    return kept;
}
