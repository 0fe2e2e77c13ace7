/* gperftools' environment variables, and the file names that follow from them. */
#include "gperftools/gperftools.h"
#include "wire/system/calls.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_HZ = 100, HIGHEST_HZ = 4000, HIGHEST_WALL_HZ = 1000 };

int64_t number_from_variable(const char *variable, int64_t usual)
{
    const char *text = secure_getenv(variable);
    char *end;

    if (!text || !*text)
        return usual;

    const long long number = strtoll(text, &end, 10);

    if (!*end && number >= 0)
        return number;
    say("vigil: %s must be a whole number, so '%s' is ignored", variable, text);
    return usual;
}

bool is_variable_true(const char *variable, bool usual)
{
    const char *text = secure_getenv(variable);

    return text ? strchr("tTyY1", *text) != NULL : usual;
}

/* The first of a job's launchers that is seen decides. Returns whether it asks for the pid. */
static bool find_rank(char *suffix, size_t size)
{
    const char *pmix = getenv("PMIX_RANK"), *slurm = getenv("SLURM_PROCID"),
               *pmi = getenv("PMI_RANK");

    if (pmix)
        snprintf(suffix, size, ".rank-%s", pmix);
    else if (getenv("SLURM_JOB_ID") && slurm)
        snprintf(suffix, size, ".slurmid-%s", slurm);
    else if (getenv("SLURM_JOB_ID") || getenv("OMPI_HOME"))
        return true;
    else if (pmi)
        snprintf(suffix, size, ".rank-%s", pmi);
    return false;
}

/* A parent with gperftools 2.17 or older marks the value by setting its first byte's top bit, which
 * must not be mistaken for the start of a character in UTF-8. */
static bool has_old_mark(const char *value)
{
    return (value[0] & 0x80) && (value[1] & 0xc0) != 0x80;
}

bool name_from_variable(const char *variable, char name[PATH_MAX])
{
    const char *value = getenv(variable);
    char mark[32], rank[64] = "", pid[16] = "";

    if (!value || !*value)
        return false;
    snprintf(mark, sizeof mark, "%s_USE_PID", variable);
    if (find_rank(rank, sizeof rank) || has_old_mark(value) || is_variable_true(mark, false))
        snprintf(pid, sizeof pid, "_%d", getpid());
    snprintf(name, PATH_MAX, "%c%s%s%s", has_old_mark(value) ? *value & 0x7f : *value, value + 1,
             rank, pid);
    setenv(mark, "1", true);
    return true;
}

void name_for_fork(const char *base, pid_t first_process, char path[PATH_MAX])
{
    const char *last = strrchr(base, '_');
    char suffix[16];

    snprintf(suffix, sizeof suffix, "_%d", first_process);
    snprintf(path, PATH_MAX, "%.*s_%d",
             last && strcmp(last, suffix) == 0 ? (int)(last - base) : PATH_MAX, base, getpid());
}

static int check_writable(char *path)
{
    char *slash = strrchr(path, '/');
    struct stat info;

    if (SYSTEM_CALL(STAT, AT_FDCWD, path, &info) == 0 && !S_ISREG(info.st_mode) &&
        !S_ISDIR(info.st_mode))
        return 0;

    const char kept = slash[1];

    slash[1] = '\0';

    const int error = faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) == 0 ? 0 : errno;

    slash[1] = kept;
    return error;
}

bool resolve_path(const char *name, char path[PATH_MAX])
{
    /* Room for a pid and a dump's number. */
    const size_t room = PATH_MAX - 48;
    int error = *name ? 0 : ENOENT;

    *path = '\0';
    if (*name != '/' && !getcwd(path, room))
        error = errno;
    else if (strlen(path) + 1 + strlen(name) >= room)
        error = ENAMETOOLONG;
    else
        stpcpy(stpcpy(path + strlen(path), *name == '/' ? "" : "/"), name);
    if (error || (error = check_writable(path)))
        say("vigil: cannot write the profile '%s': %s", name, strerror(error));
    return !error;
}

void describe_recorder(char *options, size_t size)
{
    const int64_t asked = number_from_variable("CPUPROFILE_FREQUENCY", USUAL_HZ);
    const int hz = (int)MIN(asked ? asked : USUAL_HZ, HIGHEST_HZ);
    const char *heap_rate = secure_getenv("VIGIL_HEAP_RATE");

    snprintf(options, size, ON_DEMAND_OPTION " --cpu --heap --hz %d --wall-hz %d%s%s%.32s", hz,
             MIN(hz, HIGHEST_WALL_HZ), getenv("CPUPROFILE_REALTIME") ? " --wall" : "",
             heap_rate ? " --heap-rate=" : "", heap_rate ? heap_rate : "");
}
