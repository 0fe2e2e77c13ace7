#include "capture/sources/perf/kernel_names.h"

#include "recording/record.h"

#include <stdio.h>

/* Further from its symbol, an address belongs to code that has none. */
enum { LARGEST_FUNCTION = 128 << 10 };

/* Of two names for one function, the one with fewer leading underscores comes last, and wins. */
static int by_address(const void *a, const void *b, void *text)
{
    const struct kernel_symbol *left = a, *right = b;

    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return (int)strspn((char *)text + right->name, "_") -
           (int)strspn((char *)text + left->name, "_");
}

static void *read_names(void *context)
{
    struct kernel_names *names = context;
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];

    while (file && !names->is_unwanted && fgets(line, sizeof line, file)) {
        char *at;
        const uint64_t address = strtoull(line, &at, 16);

        if (!address || strlen(at) < 4 || !strchr("tTwW", at[1]))
            continue;
        ARRAY_PUSH(names->symbols, (struct kernel_symbol){address, names->text.size});
        /* The compiler's clones of a function end in ".isra.0" and the like. */
        buffer_add(&names->text, at + 3, strcspn(at + 3, ". \t\n"));
        buffer_add(&names->text, KERNEL_SUFFIX, sizeof KERNEL_SUFFIX);
    }
    if (file)
        fclose(file);
    if (names->symbols.count && !names->is_unwanted)
        qsort_r(names->symbols.items, names->symbols.count, sizeof *names->symbols.items,
                by_address, names->text.bytes);
    names->is_ready = true;
    return NULL;
}

void kernel_names_begin(struct kernel_names *names)
{
    if (!names->is_begun)
        names->is_being_read = pthread_create(&names->reader, NULL, read_names, names) == 0;
    names->is_begun = true;
}

void kernel_names_wait(struct kernel_names *names)
{
    if (names->is_being_read)
        pthread_join(names->reader, NULL);
    names->is_being_read = false;
}

void kernel_names_free(struct kernel_names *names)
{
    names->is_unwanted = true;
    kernel_names_wait(names);
    ARRAY_FREE(names->symbols);
    buffer_free(&names->text);
}

const char *kernel_name_at(const struct kernel_names *names, uint64_t address)
{
    const size_t above = FIRST_INDEX(i, names->is_ready ? names->symbols.count : 0,
                                     names->symbols.items[i].address > address);

    if (!above || address - names->symbols.items[above - 1].address > LARGEST_FUNCTION)
        return NULL;
    return (const char *)names->text.bytes + names->symbols.items[above - 1].name;
}
