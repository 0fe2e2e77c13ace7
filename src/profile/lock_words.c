#include "profile/lock_words.h"

#include <ctype.h>
#include <string.h>

/* `words` has a space after each. A word of a name begins at a capital or after a sign. */
static bool has_word(const char *function, const char *words)
{
    /* Template arguments and parameters often name a mutex. */
    const char *end = function + strcspn(function, "<(");

    for (size_t length; *words; words += length + 1) {
        length = strcspn(words, " ");
        for (const char *at = function; at + length <= end; at++)
            if ((at == function || isupper((unsigned char)*at) ||
                 !isalpha((unsigned char)at[-1])) &&
                strncasecmp(at, words, length) == 0 && !islower((unsigned char)at[length]))
                return true;
    }
    return false;
}

bool is_named_for_locking(const char *function)
{
    return has_word(function, "lock unlock rwlock spinlock mutex semaphore ");
}

bool is_named_for_unlocking(const char *function)
{
    return is_named_for_locking(function) && has_word(function, "unlock release leave post ");
}

bool is_named_for_taking_lock(const char *function)
{
    return has_word(function, "lock rwlock mutex ") && !has_word(function, "cond condition wait ");
}
