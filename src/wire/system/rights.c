#include "wire/system/rights.h"

#include "wire/system/calls.h"
#include "wire/system/digits.h"
#include "wire/system/lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define OWN_THREAD "/proc/thread-self"

static void mix_in(uint64_t *hash, uint64_t value)
{
    *hash = (*hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    *hash ^= *hash >> 29;
}

/* What follows `field` at the start of the line, or NULL. */
static const char *after(const char *line, const char *field)
{
    return *line == *field && strncmp(line, field, strlen(field)) == 0 ? line + strlen(field)
                                                                       : NULL;
}

static void take_line(const char *line, void *context)
{
    static const char *const credentials[] = {
        "Uid:", "Gid:", "Groups:", "CapPrm:", "CapEff:", "Seccomp"};
    struct rights *rights = context;
    const char *value;

    if ((value = after(line, "Seccomp:\t")))
        rights->filters = *value != '0';
    if ((value = after(line, "Seccomp_filters:\t")))
        rights->filters = (unsigned)read_digits(value, 10);
    if ((value = after(line, "TracerPid:\t")))
        rights->tracer = read_digits(value, 10);
    for (size_t i = 0; i < sizeof credentials / sizeof *credentials; i++)
        for (const char *at = after(line, credentials[i]); at && *at; at++)
            mix_in(&rights->credentials, (uint8_t)*at);
}

struct rights rights_read(void)
{
    struct rights rights = {0};

    lines_read(OWN_THREAD "/status", take_line, &rights);
    return rights;
}

/* Linux numbers its namespaces from near 2^32. gVisor gives the one namespace a small number that
 * differs in each process. */
uint64_t rights_find_namespace(const char *path)
{
    char name[32] = ""; /* such as "pid:[4026531836]" */

    if (SYSTEM_CALL(READ_LINK, AT_FDCWD, path, name, sizeof name - 1) <= 0)
        return 0;

    const uint64_t number = read_digits(name + strcspn(name, "0123456789"), 10);

    return number > INT32_MAX ? number : 1;
}

uint64_t rights_fingerprint(struct rights rights)
{
    static const char *const namespaces[] = {OWN_THREAD "/ns/user", OWN_THREAD "/ns/mnt",
                                             OWN_THREAD "/ns/net", OWN_THREAD "/ns/pid"};
    struct stat root = {0};
    uint64_t hash = rights.credentials;

    if (!hash)
        return 0;
    SYSTEM_CALL(STAT, AT_FDCWD, "/", &root);
    mix_in(&hash, root.st_dev);
    mix_in(&hash, root.st_ino);
    for (size_t i = 0; i < sizeof namespaces / sizeof *namespaces; i++)
        mix_in(&hash, rights_find_namespace(namespaces[i]));
    return hash | 1;
}
