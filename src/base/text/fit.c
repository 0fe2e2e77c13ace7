/* Fits names to a width. Each step of shortening removes what says least about which function
 * this is, and the first result that fits is kept. */
#include "base/text/escape.h"

#include "base/array.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <wchar.h>

#define ELLIPSIS "…"

enum { LONGEST_MARK = 20 };

static locale_t utf8_locale;

static void load_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static size_t character_width(uint32_t character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (character < 0x300 || character == 0x2026)
        return 1;
    pthread_once(&once, load_locale);

    locale_t usual = uselocale(utf8_locale);
    const int width = wcwidth((wchar_t)character);

    uselocale(usual);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;

    for (const char *end = text + strlen(text); text < end;)
        width += character_width((int8_t)*text > 0 ? (uint8_t)*text++ : utf8_next(&text, end));
    return width;
}

/* The length of the `operator<<` or `->` at `at`, whose brackets are not brackets, or 0. */
static size_t operator_length(const char *at)
{
    static const char *const symbols[] = {"()", "<=>", "<<=", ">>=", "<<", ">>",
                                          "<=", ">=",  "->*", "->",  "<",  ">"};

    if (at[0] == '-' && at[1] == '>')
        return 2;
    if (at[0] == 'o' && text_starts_with(at, "operator"))
        for (size_t i = 0; i < COUNT(symbols); i++)
            if (text_starts_with(at + strlen("operator"), symbols[i]))
                return strlen("operator") + strlen(symbols[i]);
    return 0;
}

/* Copies `name` with an ellipsis for what lies more than `kept` brackets deep. Brackets that open a
 * scope, as in Rust's <T as Trait>::f and Go's (*T).f, hold the type's name and count one less. */
static void collapse(struct buffer *out, const char *name, const char *brackets, size_t kept)
{
    size_t depth = 0, allowed = kept;

    for (const char *at = name; *at;) {
        const size_t whole = operator_length(at), length = MAX(whole, 1);
        const bool opens = !whole && *at == brackets[0];

        if (opens && !depth)
            allowed = kept + (at == name || at[-1] == '.');
        if (!whole && *at == brackets[1] && depth)
            depth--;
        if (depth <= allowed)
            buffer_add(out, at, length);
        if (opens && depth++ == allowed && at[1] != brackets[1])
            buffer_add_text(out, ELLIPSIS);
        at += length;
    }
}

static void drop_noise(struct buffer *out, const char *name)
{
    static const char *const noise[] = {"(anonymous namespace)::", "__cxx11::", "[abi:cxx11]"};
    const size_t hash_digits = 16;

    for (const char *at = name; *at;) {
        const char *before = at;

        for (size_t i = 0; i < COUNT(noise); i++)
            if (*at == *noise[i] && text_starts_with(at, noise[i]))
                at += strlen(noise[i]);
        if (text_starts_with(at, "::h") && strspn(at + 3, "0123456789abcdef") == hash_digits)
            at += 3 + hash_digits;
        if (at == before)
            buffer_add_byte(out, *at++);
    }
}

void text_add_bare_name(struct buffer *out, const char *name)
{
    struct buffer quiet = {0};

    drop_noise(&quiet, name);
    collapse(out, buffer_text(&quiet), "<>", 0);
    buffer_free(&quiet);
}

/* What follows the first scope, or NULL if there is none. A lambda is known by its function, and
 * Go's and Java's scopes end in a slash or a dot. */
static const char *after_scope(const char *name)
{
    size_t depth = 0;

    for (const char *at = name; *at; at += MAX(operator_length(at), 1)) {
        if (operator_length(at))
            continue;
        if (strchr("<({[", *at))
            depth++;
        else if (strchr(">)}]", *at) && depth)
            depth--;
        else if (!depth && at[0] == ':' && at[1] == ':')
            return at[2] == '{' ? NULL : at + 2;
        else if (!depth && at > name && (*at == '/' || *at == '.') && at[1] &&
                 (at[-1] == ')' || at[1] == '(' || isupper((uint8_t)at[1]) ||
                  (*at == '/' && islower((uint8_t)at[1]))))
            return at + 1;
    }
    return NULL;
}

static size_t add_beginning(struct buffer *out, const char *text, size_t width)
{
    const size_t whole = text_width(text);
    size_t used = 0;

    if (whole <= width) {
        buffer_add_text(out, text);
        return whole;
    }
    if (!width)
        return 0;
    for (const char *end = text + strlen(text);;) {
        const uint32_t character = utf8_next(&text, end);

        if (used + character_width(character) >= width)
            break;
        used += character_width(character);
        utf8_add(out, character);
    }
    buffer_add_text(out, ELLIPSIS);
    return used + 1;
}

size_t text_add_short_name(struct buffer *out, const char *name, size_t width)
{
    static const struct {
        const char *brackets;
        size_t kept;
    } steps[] = {{NULL, 0}, {"()", 0}, {"<>", 2}, {"<>", 1}, {"<>", 0}};
    struct buffer now = {0};

    text_add_terminal(&now, name);
    for (size_t i = 0; i < COUNT(steps) && text_width(buffer_text(&now)) > width; i++) {
        struct buffer shorter = {0};

        if (steps[i].brackets)
            collapse(&shorter, buffer_text(&now), steps[i].brackets, steps[i].kept);
        else
            drop_noise(&shorter, buffer_text(&now));
        buffer_free(&now);
        now = shorter;
    }

    const char *whole = buffer_text(&now), *rest = whole, *inner;
    size_t left = text_width(whole);

    while (width > 2 && left + (rest != whole) > width && (inner = after_scope(rest)))
        while (rest < inner)
            left -= character_width(utf8_next(&rest, inner));

    /* One ellipsis is enough. Code without a symbol is told apart by its address alone. */
    const size_t mark = rest != whole && left < width;
    const char *address = strstr(rest, "+0x");
    const size_t kept = address && !mark && text_width(address) < width ? text_width(address) : 0;
    char *beginning =
        xasprintf("%.*s", (int)(kept ? (size_t)(address - rest) : strlen(rest)), rest);

    buffer_add_text(out, mark ? ELLIPSIS : "");

    const size_t used = mark + add_beginning(out, beginning, width - mark - kept) + kept;

    buffer_add_text(out, kept ? address : "");
    free(beginning);
    buffer_free(&now);
    return used;
}

static bool is_in_word(char c)
{
    return isalnum((uint8_t)c) || c == '_';
}

/* The word of `name` at which it first differs from `other`, and its length. */
static const char *first_difference(const char *name, const char *other, size_t *length)
{
    const char *at = name;

    while (*at && *at == *other)
        at++, other++;
    if (is_in_word(*at) || is_in_word(*other))
        while (at > name && is_in_word(at[-1]))
            at--;
    for (*length = 0; is_in_word(at[*length]);)
        ++*length;
    /* Of std::vector, it is the end that tells. */
    while (*length && text_starts_with(at + *length, "::") && is_in_word(at[*length + 2]))
        for (at += *length + 2, *length = 0; is_in_word(at[*length]);)
            ++*length;
    *length = *length ? *length : *at == '*' || *at == '&';
    return at;
}

size_t text_add_name_among(struct buffer *out, const char *name, size_t width,
                           const char *const *twins, size_t count)
{
    struct buffer mark = {0};

    for (size_t i = 0; i < count; i++) {
        size_t length;
        const char *word = first_difference(name, twins[i], &length);

        length = MIN(length, LONGEST_MARK);
        if (length && mark.size + length <= MIN(LONGEST_MARK, width / 2) &&
            !memmem(buffer_text(&mark), mark.size, word, length))
            buffer_printf(&mark, "%s%.*s", mark.size ? "," : "", (int)length, word);
    }

    const size_t taken = mark.size && width > mark.size + 6 ? mark.size + 3 : 0;
    const size_t used = text_add_short_name(out, name, width - taken) + taken;

    if (taken)
        buffer_printf(out, " ‹%s›", buffer_text(&mark));
    buffer_free(&mark);
    return used;
}

size_t text_add_short_path(struct buffer *out, const char *path, size_t width)
{
    struct buffer safe = {0};

    text_add_terminal(&safe, path);

    const char *rest = buffer_text(&safe), *end = rest + safe.size;
    size_t left = text_width(rest);
    const size_t mark = left > width && width;

    while (left + mark > width)
        left -= character_width(utf8_next(&rest, end));
    buffer_add_text(out, mark ? ELLIPSIS : "");
    buffer_add_text(out, rest);
    buffer_free(&safe);
    return left + mark;
}
