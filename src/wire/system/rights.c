#include "wire/system/rights.h"

#include "wire/system/calls.h"
#include "wire/system/digits.h"
#include "wire/system/lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define OWN_THREAD "/proc/thread-self"

static void take_filters(const char *line, void *context)
{
    unsigned *count = context;

    if (strncmp(line, "Seccomp:\t", strlen("Seccomp:\t")) == 0)
        *count = line[strlen("Seccomp:\t")] != '0';
    if (strncmp(line, "Seccomp_filters:\t", strlen("Seccomp_filters:\t")) == 0)
        *count = (unsigned)read_digits(line + strlen("Seccomp_filters:\t"), 10);
}

unsigned rights_count_filters(void)
{
    unsigned count = 0;

    lines_read(OWN_THREAD "/status", take_filters, &count);
    return count;
}

static void take_tracer(const char *line, void *pid)
{
    if (strncmp(line, "TracerPid:\t", strlen("TracerPid:\t")) == 0)
        *(uint64_t *)pid = read_digits(line + strlen("TracerPid:\t"), 10);
}

uint64_t rights_find_tracer(void)
{
    uint64_t pid = 0;

    lines_read(OWN_THREAD "/status", take_tracer, &pid);
    return pid;
}

static void mix_in(uint64_t *hash, uint64_t value)
{
    *hash = (*hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    *hash ^= *hash >> 29;
}

static void take_credentials(const char *line, void *hash)
{
    static const char *const fields[] = {
        "Uid:", "Gid:", "Groups:", "CapPrm:", "CapEff:", "Seccomp"};

    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (strncmp(line, fields[i], strlen(fields[i])) == 0)
            for (const char *at = line; *at; at++)
                mix_in(hash, (uint8_t)*at);
}

/* Linux numbers its namespaces from near 2^32. gVisor gives the one namespace a small number that
 * differs in each process. */
uint64_t rights_find_namespace(const char *path)
{
    struct stat file = {0};

    SYSTEM_CALL(STAT, AT_FDCWD, path, &file);
    return file.st_ino > INT32_MAX ? file.st_ino : file.st_ino != 0;
}

uint64_t rights_fingerprint(void)
{
    static const char *const namespaces[] = {OWN_THREAD "/ns/user", OWN_THREAD "/ns/mnt",
                                             OWN_THREAD "/ns/net", OWN_THREAD "/ns/pid"};
    struct stat root = {0};
    uint64_t hash = 1;

    if (!lines_read(OWN_THREAD "/status", take_credentials, &hash))
        return 0;
    SYSTEM_CALL(STAT, AT_FDCWD, "/", &root);
    mix_in(&hash, root.st_dev);
    mix_in(&hash, root.st_ino);
    for (size_t i = 0; i < sizeof namespaces / sizeof *namespaces; i++)
        mix_in(&hash, rights_find_namespace(namespaces[i]));
    return hash | 1;
}
