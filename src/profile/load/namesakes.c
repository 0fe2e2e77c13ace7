/* A function that only its own file can call is known by where it is declared. Any other is known
 * by its name and parameters, whichever program or library holds a copy. */
#include "profile/load/namesakes.h"

#include "base/file.h"
#include "base/text/demangle.h"
#include "base/text/escape.h"
#include "profile/code_kind.h"

/* Each is compared with every other. */
enum { MOST_NAMESAKES = 256 };

enum detail { FILE_ONLY, WITH_LINE, WITH_FOLDER, WITH_COLUMN };

/* One function, of which the recording may have several records. */
struct identity {
    const char *home, *parameters, *name;
    bool is_of_script;
};

typedef ARRAY(struct identity) identity_list;

/* A home is FOLDER/FILE:LINE:COLUMN, or a part of that. */
static const char *describe_home(const char *home, enum detail detail, struct arena *arena)
{
    const char *start = detail >= WITH_FOLDER ? home : path_last_part(home);
    const char *line = strchrnul(path_last_part(home), ':');
    const char *end = detail == FILE_ONLY     ? line
                      : detail == WITH_COLUMN ? strchr(line, '\0')
                                              : strchrnul(line + (*line != '\0'), ':');

    return arena_copy(arena, start, (size_t)(end - start));
}

static size_t identify(identity_list *known, const struct function_record *function,
                       struct arena *arena)
{
    const char *parameters = demangle_parameters(function->system_name, arena);

    ARRAY_EACH (other, *known)
        if (strcmp(other->home, function->home) == 0 &&
            (*function->home || strcmp(other->parameters, parameters) == 0)) {
            other->parameters = *parameters ? parameters : other->parameters;
            return (size_t)(other - known->items);
        }
    const bool is_of_script = *function->file != '<' &&
                              standing_of(function->name, function->file, "") == STANDING_SCRIPT;

    ARRAY_PUSH(*known, (struct identity){function->home, parameters, NULL, is_of_script});
    return known->count - 1;
}

static bool parameters_differ(const struct identity *a, const struct identity *b)
{
    return *a->parameters && *b->parameters && strcmp(a->parameters, b->parameters) != 0;
}

/* The least of its home that sets it apart where its parameters do not, or NULL. */
static const char *choose_place(const identity_list *all, const struct identity *own,
                                struct arena *arena)
{
    enum detail detail = FILE_ONLY;
    bool is_needed = false;

    ARRAY_EACH (other, *all) {
        if (other == own || !*own->home || parameters_differ(own, other))
            continue;
        is_needed = true;
        while (detail < WITH_COLUMN && strcmp(describe_home(own->home, detail, arena),
                                              describe_home(other->home, detail, arena)) == 0)
            detail++;
    }
    return is_needed ? describe_home(own->home, detail, arena) : NULL;
}

static const char *marked_name(const identity_list *all, const struct identity *own,
                               const char *name, struct arena *scratch, struct arena *arena)
{
    const char *place = choose_place(all, own, scratch);
    const size_t length = name_unmarked_length(name);
    bool is_overloaded = false;

    ARRAY_EACH (other, *all)
        is_overloaded |= parameters_differ(own, other);

    char *text =
        xasprintf("%.*s%s%s%s%s%s", (int)length, name, is_overloaded ? own->parameters : "",
                  place ? " (" : "", place ? place : "", place ? ")" : "", name + length);
    const char *kept = arena_copy(arena, text, strlen(text));

    free(text);
    return kept;
}

/* A script's `main` need not be marked because Python's library has one too. */
static void spare_script(identity_list *all, const char *name)
{
    struct identity *spared = NULL;

    ARRAY_EACH (identity, *all) {
        if (strcmp(identity->name, name) == 0 || (identity->is_of_script && spared))
            return;
        spared = identity->is_of_script ? identity : spared;
    }
    if (spared)
        spared->name = name;
}

static void mark_group(struct function_record **group, size_t count, struct arena *arena)
{
    size_t *owners = xcalloc(count, sizeof *owners);
    identity_list identities = {0};
    struct arena scratch = {0};

    for (size_t i = 0; i < count && identities.count <= MOST_NAMESAKES; i++)
        owners[i] = identify(&identities, group[i], &scratch);
    if (identities.count > 1 && identities.count <= MOST_NAMESAKES) {
        ARRAY_EACH (identity, identities)
            identity->name = marked_name(&identities, identity, group[0]->name, &scratch, arena);
        spare_script(&identities, group[0]->name);
        for (size_t i = 0; i < count; i++)
            group[i]->name = identities.items[owners[i]].name;
    }
    arena_free(&scratch);
    ARRAY_FREE(identities);
    free(owners);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct function_record *const *)a)->name,
                  (*(struct function_record *const *)b)->name);
}

void namesakes_mark(struct function_record **functions, size_t count, struct arena *arena)
{
    if (count)
        qsort((void *)functions, count, sizeof(struct function_record *), by_name);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && by_name(&functions[first], &functions[end]) == 0;)
            end++;
        if (end - first > 1)
            mark_group(functions + first, end - first, arena);
    }
}

/* Where the parentheses open that end at `end`, or NULL. */
static const char *opening_of(const char *name, const char *end)
{
    for (size_t depth = 0; end-- > name && (depth || *end == ')');) {
        depth += *end == ')';
        if (*end == '(' && --depth == 0)
            return end;
    }
    return NULL;
}

static bool ends_at(const char *name, const char *end, const char *word)
{
    return (size_t)(end - name) >= strlen(word) && text_starts_with(end - strlen(word), word);
}

size_t name_unmarked_length(const char *name)
{
    static const char *const qualifiers[] = {" &&", " &", " volatile", " const"};
    const char *end = strchr(name, '\0'), *opening;

    while ((opening = opening_of(name, end)) && opening > name + 1 && opening[-1] == ' ')
        end = opening - 1;

    const char *closing = end;

    for (size_t i = 0; i < COUNT(qualifiers); i++)
        closing -= ends_at(name, closing, qualifiers[i]) ? strlen(qualifiers[i]) : 0;
    opening = opening_of(name, closing);
    if (opening && opening > name && !ends_at(name, opening, "operator"))
        end = opening;
    return (size_t)(end - name);
}

void namesakes_unify(struct profile *sum)
{
    struct intern_table identities = {0};
    ARRAY(string_id) marked = {0};

    for (int pass = 0; pass < 2; pass++)
        ARRAY_EACH (function, sum->functions) {
            const char *name = profile_text(sum, function->name);
            const size_t length = name_unmarked_length(name);
            const uint64_t key[] = {hash_bytes(name, length), function->system_name, function->file,
                                    function->start_line};
            const uint32_t identity = intern(&identities, key, sizeof key);
            string_id *known = ARRAY_AT(marked, identity);

            if (name[length])
                *known = function->name;
            else if (*known)
                function->name = *known;
        }
    intern_free(&identities);
    ARRAY_FREE(marked);
}

void namesakes_find_unpaired(const struct profile *a, const struct profile *b,
                             struct intern_table *unpaired)
{
    enum { IS_BARE = 4, IS_MARKED = 8, ALONE_IN_BOTH = 3 };
    const struct profile *const sides[] = {a, b};
    struct intern_table names = {0};
    ARRAY(unsigned) facts = {0};

    for (unsigned side = 0; side < COUNT(sides); side++)
        ARRAY_EACH (function, sides[side]->functions) {
            const char *name = profile_text(sides[side], function->name);
            const size_t length = name_unmarked_length(name);
            const uint32_t index = intern(&names, name, length);
            unsigned *seen = ARRAY_AT(facts, index);

            if (!name[length])
                *seen |= IS_BARE;
            else
                *seen |= IS_MARKED | (profile_find_string(sides[!side], name) ? 0 : 1U << side);
            if ((*seen & ALONE_IN_BOTH) == ALONE_IN_BOTH || (*seen & IS_BARE && *seen & IS_MARKED))
                intern(unpaired, name, length);
        }
    intern_free(&names);
    ARRAY_FREE(facts);
}
