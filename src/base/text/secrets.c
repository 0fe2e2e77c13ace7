/* Nothing tells a script from a plain argument, so where the end of a secret is in doubt, more is
 * masked. */
#include "base/text/secrets.h"

#include "base/array.h"
#include "base/text/escape.h"

#include <ctype.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define SPACES " \t\r\n"
#define QUOTES "\"'"

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Only letters and digits count, in either case. */
static bool is_secret_name(const char *name, const char *end)
{
    static const char *const endings[] = {"password",   "passwd",      "passphrase",    "secret",
                                          "token",      "apikey",      "accesskey",     "secretkey",
                                          "masterauth", "requirepass", "authorization", "mysqlpwd",
                                          "sshpass",    "rediscliauth"};

    for (size_t i = 0; i < COUNT(endings); i++) {
        size_t left = strlen(endings[i]);

        for (const char *at = end; left && at > name; at--) {
            if (tolower((unsigned char)at[-1]) == endings[i][left - 1])
                left--;
            else if (isalnum((unsigned char)at[-1]))
                break;
        }
        if (!left)
            return true;
    }
    return false;
}

/* Well-known programs that take a password after an option whose name does not tell. */
static const struct program {
    const char *name, *options[4];
    bool is_always_joined; /* The option alone asks for the password. */
} programs[] = {
    {"curl", {"-u", "--user", "-U", "--proxy-user"}},
    {"mysql*", {"-p"}, true},
    {"mariadb*", {"-p"}, true},
    {"7z*", {"-p"}, true},
    {"mongo*", {"-p"}},
    {"sshpass", {"-p"}},
    {"redis-*", {"-a", "--pass"}},
    {"valkey-*", {"-a", "--pass"}},
    {"ldap*", {"-w"}},
    {"zip", {"-P"}},
    {"unzip", {"-P"}},
    {"openssl", {"-pass", "-passin", "-passout"}},
};

/* `found` has a bit for each program that was named so far. */
static void note_program(const char *word, const char *end, unsigned *found)
{
    for (size_t i = 0; i < COUNT(programs); i++) {
        const size_t length = strcspn(programs[i].name, "*");

        if (strncmp(word, programs[i].name, length) == 0 &&
            (programs[i].name[length] || word + length == end))
            *found |= 1U << i;
    }
}

/* Where the name of such a program's option ends, or NULL. */
static const char *end_of_known_option(const char *word, const char *end, unsigned found)
{
    for (size_t i = 0; i < COUNT(programs); i++)
        for (size_t j = 0; found >> i & 1 && j < COUNT(programs[i].options); j++) {
            const char *option = programs[i].options[j];

            if (!option || !text_starts_with(word, option))
                continue;

            const char *after = word + strlen(option);
            const bool is_alone = !*after || is_one_of(*after, SPACES);

            if (is_alone ? !programs[i].is_always_joined : after == end || strlen(option) == 2)
                return after;
        }
    return NULL;
}

static const char *closing_quote(const char *at, char quote)
{
    for (; *at && *at != quote; at++)
        at += *at == '\\' && at[1];
    return at;
}

/* Punctuation may be part of a password. It ends one only before a space or another NAME=. */
static bool ends_value(const char *at)
{
    if (!*at || is_one_of(*at, SPACES))
        return true;
    return is_one_of(*at, QUOTES ";&|") &&
           (!at[1] || is_one_of(at[1], SPACES) ||
            (is_one_of(*at, ";&") && at[1 + strspn(at + 1, NAME_CHARACTERS)] == '='));
}

static const char *end_of_value(const char *value)
{
    const char *at = value;

    /* Quoted within quotes. */
    if (at[0] == '\\' && is_one_of(at[1], QUOTES)) {
        const char *last = strstr(at + 2, (char[]){'\\', at[1], '\0'});

        at = last ? last + 2 : strchr(at, '\0');
    }
    while ((at == value && is_one_of(*at, QUOTES)) || !ends_value(at)) {
        if (is_one_of(*at, QUOTES))
            at = closing_quote(at + 1, *at);
        else if (*at == '\\')
            at++;
        at += *at != '\0';
    }
    return at;
}

/* The @ after the credentials, or NULL. People leave / and @ in passwords unescaped. */
static const char *end_of_credentials(const char *authority)
{
    const char *path = authority + strcspn(authority, "/" SPACES);
    const char *sign = memrchr(authority, '@', (size_t)(path - authority));
    const char *colon = memrchr(authority, ':', (size_t)(path - authority));

    if (sign || !colon || *authority == '[' || colon + 1 + strspn(colon + 1, "0123456789") == path)
        return sign;
    return memrchr(path, '@', strcspn(path, SPACES));
}

/* Where the value of the name that ends at `end` begins, or NULL. */
static const char *value_of(const char *name, const char *end)
{
    const char *after = end + strspn(end, QUOTES "]\\"), *sign = after + strspn(after, SPACES);

    if (*sign == '=' && sign == after)
        return sign + 1;
    if (is_one_of(*sign, "=:") && !text_starts_with(sign, "://"))
        return sign + 1 + strspn(sign + 1, SPACES);

    const char *next = after + strspn(after, SPACES ",");

    while (text_starts_with(next, "\\\n"))
        next += 1 + strspn(next + 1, SPACES);
    return *name == '-' && next > after && !text_starts_with(next, "--") ? next : NULL;
}

/* Returns whether the next argument is a secret. */
static bool add_argument(struct buffer *out, const char *argument, bool is_script,
                         unsigned *programs_found)
{
    bool awaits_value = false;

    for (const char *at = argument; *at;) {
        const char *end = at + MAX(strspn(at, NAME_CHARACTERS), 1), *secret = NULL, *rest = NULL;
        const char *option_end = end_of_known_option(at, end, *programs_found);

        note_program(at, end, programs_found);
        if (text_starts_with(at, "://") && (rest = end_of_credentials(at + 3))) {
            secret = at + 3;
        } else if (option_end && *option_end && !is_one_of(*option_end, SPACES "=")) {
            secret = option_end;
            rest = at == argument && !is_script ? strchr(secret, '\0') : end_of_value(secret);
        } else if (option_end || (is_secret_name(at, end) && !text_starts_with(at, "--no-"))) {
            awaits_value = *at == '-' && !*end;
            secret = value_of(at, end);
            /* A value that shares its quotes with its name may hold spaces. */
            if (secret && at == argument && !is_script)
                rest = strchr(secret, '\0');
            else if (secret && at > argument && is_one_of(at[-1], QUOTES) && is_one_of(*end, "=:"))
                rest = MAX(closing_quote(secret, at[-1]), end_of_value(secret));
            else if (secret)
                rest = end_of_value(secret);
        }
        buffer_add(out, at, (size_t)((secret ? secret : end) - at));
        if (secret && rest > secret)
            buffer_add_text(out, SECRET_MASK);
        at = secret ? rest : end;
    }
    return awaits_value;
}

void text_add_masked_command(struct buffer *out, const char *const *arguments, char separator)
{
    bool is_secret = false, is_script = false;
    unsigned programs_found = 0;

    for (const char *const *argument = arguments; *argument; argument++) {
        if (argument > arguments)
            buffer_add_byte(out, separator);

        const size_t start = out->size;
        const bool is_masked = is_secret && !text_starts_with(*argument, "--");

        is_secret = add_argument(out, *argument, is_script, &programs_found);
        if (is_masked) {
            out->size = start;
            buffer_add_text(out, SECRET_MASK);
        }
        is_script = argument > arguments && text_ends_with(argument[-1], "sh") &&
                    **argument == '-' && text_ends_with(*argument, "c");
    }
}

void text_add_masked_cmdline(struct buffer *out, struct buffer *cmdline, char separator)
{
    ARRAY(const char *) arguments = {0};
    const char *at = buffer_text(cmdline), *end = at + cmdline->size;

    /* A program that sets its own title pads it. */
    while (end > at && !end[-1])
        end--;
    for (; at < end; at += strlen(at) + 1)
        ARRAY_PUSH(arguments, at);
    ARRAY_PUSH(arguments, NULL);
    text_add_masked_command(out, arguments.items, separator);
    ARRAY_FREE(arguments);
}
