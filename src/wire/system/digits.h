/* Numbers in /proc and in paths to it. printf needs thread-local storage, and a new glibc gives
 * strtol a name that no other libc has. */
#ifndef VIGIL_WIRE_SYSTEM_DIGITS_H
#define VIGIL_WIRE_SYSTEM_DIGITS_H

#include <stdint.h>

/* Returns the place of the NUL that it ends with. */
static inline char *print_decimal(char *to, uint64_t value)
{
    if (value >= 10)
        to = print_decimal(to, value / 10);
    *to++ = (char)('0' + value % 10);
    *to = '\0';
    return to;
}

/* Up to the first byte that is no digit, in lower case, of a base of up to 16. */
static inline uint64_t read_digits(const char *text, unsigned base)
{
    for (uint64_t value = 0;; text++) {
        const unsigned digit = *text >= 'a'   ? 10U + (unsigned)(*text - 'a')
                               : *text <= '9' ? (unsigned)(*text - '0')
                                              : base;

        if (digit >= base)
            return value;
        value = value * base + digit;
    }
}

#endif
