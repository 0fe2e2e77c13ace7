#include "wire/preload.h"

#include "wire/shared.h"
#include "wire/system/calls.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SCRIPT_DEPTH = 4, MAX_SEGMENTS = 16, MAX_DYNAMIC_ENTRIES = 24, SCRIPT_LINE = 256 };

extern const Elf64_Ehdr __ehdr_start;

static void read_at(long fd, void *bytes, size_t size, uint64_t offset)
{
    SYSTEM_CALL(READ_AT, fd, memset(bytes, 0, size), size, offset);
}

static bool is_file(const char *path, struct stat *info)
{
    *info = (struct stat){0};
    return SYSTEM_CALL(STAT, AT_FDCWD, path, info) == 0 && S_ISREG(info->st_mode);
}

/* Go's position-independent programs have a loader, and no libc for the agent. */
static bool needs_libraries(long fd, uint64_t dynamic_section)
{
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];

    read_at(fd, entries, sizeof entries, dynamic_section);
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES && entries[i].d_tag != DT_NEEDED; i++)
        if (entries[i].d_tag == DT_NULL)
            return false;
    return true;
}

static enum preload_fit elf_fit(long fd, const Elf64_Ehdr *header)
{
    Elf64_Phdr segments[MAX_SEGMENTS];
    bool has_loader = false;

    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != __ehdr_start.e_machine)
        return PRELOAD_FOREIGN;
    read_at(fd, segments, sizeof segments, header->e_phoff);
    for (size_t i = 0; i < header->e_phnum && i < MAX_SEGMENTS; i++) {
        has_loader |= segments[i].p_type == PT_INTERP;
        if (segments[i].p_type == PT_DYNAMIC && !needs_libraries(fd, segments[i].p_offset))
            return PRELOAD_STATIC;
    }
    return has_loader ? PRELOAD_FITS : PRELOAD_STATIC;
}

static bool changes_identity(const struct stat *info)
{
    return ((info->st_mode & S_ISUID) && info->st_uid != SYSTEM_CALL(GETUID)) ||
           ((info->st_mode & S_ISGID) && info->st_gid != SYSTEM_CALL(GETGID));
}

enum preload_fit preload_fit(const char *program)
{
    union {
        Elf64_Ehdr elf;
        char text[SCRIPT_LINE + 1];
    } start = {.text = ""};
    enum preload_fit fit = PRELOAD_UNKNOWN;
    struct stat info;

    for (int depth = 0; depth <= MAX_SCRIPT_DEPTH && program && is_file(program, &info); depth++) {
        const long fd = SYSTEM_CALL(OPEN, AT_FDCWD, program, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            break;

        const bool is_loader = strstr(program, "/ld-linux") || strstr(program, "/ld-musl");

        read_at(fd, start.text, SCRIPT_LINE, 0);
        program = NULL;
        if (memcmp(start.text, ELFMAG, SELFMAG) == 0) {
            fit = elf_fit(fd, &start.elf);
            /* The loader itself, run as a program, takes a preload. */
            fit = fit == PRELOAD_STATIC && is_loader ? PRELOAD_FITS : fit;
            fit = fit == PRELOAD_FITS && changes_identity(&info) ? PRELOAD_SETUID : fit;
        } else if (memcmp(start.text, "#!", 2) == 0) {
            char *name = start.text + 2 + strspn(start.text + 2, " \t");

            name[strcspn(name, " \t\n")] = '\0';
            program = name;
        } else if (calls_are_allowed(CALL_BIT(READ_AT))) {
            fit = PRELOAD_FITS; /* execvp hands it to the shell. */
        }
        SYSTEM_CALL(CLOSE, fd);
    }
    return fit;
}

const char *program_in_path(const char *name, char found[PATH_MAX])
{
    const char *folders = environment_value(environ, "PATH");
    const size_t name_size = strlen(name) + 1;
    struct stat info;

    if (strchr(name, '/'))
        return name;
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        const size_t length = strcspn(at, ":");

        if (length + 1 + name_size <= PATH_MAX) {
            memcpy(found, at, length);
            found[length] = '/';
            memcpy(found + length + (length > 0), name, name_size);
            if (is_file(found, &info) && SYSTEM_CALL(ACCESS, AT_FDCWD, found, X_OK) == 0)
                return found;
        }
        at += length;
        if (!*at)
            return NULL;
    }
}

char *environment_value(char *const *environment, const char *name)
{
    const size_t length = strlen(name);

    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

void environment_remove(char **environment, const char *name)
{
    char **kept = environment;

    for (; *environment; environment++)
        if (!environment_value((char *[]){*environment, NULL}, name))
            *kept++ = *environment;
    while (kept < environment)
        *kept++ = NULL;
}

const char *preload_find_agent(const char *list)
{
    while (list && *list) {
        const size_t length = strcspn(list, ": ");
        const char *slash = memrchr(list, '/', length);

        if (strncmp(slash ? slash + 1 : list, AGENT_FILE_NAME, strlen(AGENT_FILE_NAME)) == 0)
            return list;
        list += length + (list[length] != '\0');
    }
    return NULL;
}

void preload_remove_agent(char *list)
{
    char *entry = (char *)preload_find_agent(list);

    if (!entry)
        return;

    const char *rest = entry + strcspn(entry, ": ");

    if (*rest)
        rest++;
    else if (entry > list)
        entry--;
    memmove(entry, rest, strlen(rest) + 1);
}

void preload_for_any_platform(char *list)
{
    const size_t added = strlen(ANY_PLATFORM);
    char *entry = (char *)preload_find_agent(list);
    char *name = entry ? memrchr(entry, '/', strcspn(entry, ": ")) : NULL;

    if (!name++ || *entry != '/' || strstr(list, ANY_PLATFORM) || !getauxval(AT_PLATFORM))
        return;
    memmove(name + added, name, strlen(name) + 1);
    memcpy(name, ANY_PLATFORM, added); // NOLINT(bugprone-not-null-terminated-result)

    char *end = name + strcspn(name, ": ");
    const char separator = *end;

    *end = '\0';

    const bool is_installed = SYSTEM_CALL(ACCESS, AT_FDCWD, entry, R_OK) == 0;

    *end = separator;
    if (!is_installed)
        memmove(name, name + added, strlen(name + added) + 1);
}

void preload_plain_path(char *path)
{
    char *folder = strstr(path, "/" PLATFORM_FOLDER);
    const char *name = strrchr(path, '/');

    if (folder)
        memmove(folder, name, strlen(name) + 1);
}
