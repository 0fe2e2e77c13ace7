/* The tarball's bin/vigil, which is linked statically. It starts the command on the host's glibc if
 * that is as new as the build's, so that the host's libcurl and name services load as usual; and
 * else on the one in the tarball. The build defines HOST_LOADER. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { EXIT_VIGIL_FAILED = 125, LOADER_WORDS = 5 };

/* Loaders have told their version since 2.33. */
static bool host_will_do(void)
{
    static const char mark[] = "release version 2.";
    const int fd = open(HOST_LOADER, O_RDONLY | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) != 0)
        return false;

    const char *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    const char *version =
        bytes == MAP_FAILED ? NULL : memmem(bytes, (size_t)file.st_size, mark, strlen(mark));

    return version && strtol(version + strlen(mark), NULL, 10) >= __GLIBC_MINOR__;
}

int main(int argc, char **argv)
{
    char prefix[PATH_MAX], command[PATH_MAX + 32], loader[PATH_MAX + 32];
    char **words = (char **)calloc((size_t)argc + LOADER_WORDS + 1, sizeof *words);

    /* The command says what is wrong if /proc is missing. */
    if (words && argc && (realpath("/proc/self/exe", prefix) || realpath(argv[0], prefix))) {
        for (int i = 0; i < 2 && strrchr(prefix, '/'); i++)
            *strrchr(prefix, '/') = '\0';
        snprintf(command, sizeof command, "%s/libexec/vigil", prefix);
        snprintf(loader, sizeof loader, "%s/libexec/vigil-loader", prefix);
        if (host_will_do())
            execv(command, argv);

        char *const first[LOADER_WORDS] = {loader, "--library-path", "$ORIGIN/../lib/vigil/glibc",
                                           "--argv0", argv[0]};

        memcpy((void *)words, (const void *)first, sizeof first);
        memcpy((void *)(words + LOADER_WORDS), (void *)argv, (size_t)argc * sizeof *argv);
        words[LOADER_WORDS] = command;
        execv(loader, words);
    }
    fprintf(stderr, "vigil: libexec/vigil cannot be started (%s); unpack the whole tarball again\n",
            strerror(errno));
    free((void *)words);
    return EXIT_VIGIL_FAILED;
}
