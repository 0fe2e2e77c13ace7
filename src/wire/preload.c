#include "wire/preload.h"

#include "wire/shared.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_SCRIPT_DEPTH = 4, MAX_SEGMENTS = 16, MAX_NEEDED = 4, SCRIPT_LINE = 256 };

extern const Elf64_Ehdr __ehdr_start;

/* Raw calls, because libc's are cancellation points and exec is not. */
static size_t read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    const long got = syscall(SYS_pread64, fd, bytes, size, offset);

    memset(bytes + (got > 0 ? got : 0), 0, size - (size_t)(got > 0 ? got : 0));
    return got > 0 ? (size_t)got : 0;
}

bool preload_has_sanitizer(const char *list)
{
    return strstr(list, "libasan.") || strstr(list, "libtsan.") || strstr(list, "liblsan.") ||
           strstr(list, "libhwasan.") || strstr(list, "libclang_rt.");
}

/* Compilers put a sanitizer's runtime first among the needed libraries. */
static bool needs_sanitizer(int fd, const Elf64_Phdr *segments, size_t count,
                            const Elf64_Phdr *dynamic)
{
    uint64_t needed[MAX_NEEDED], strings = 0;
    size_t needed_count = 0;

    for (uint64_t at = 0; at < dynamic->p_filesz && at < 1 << 16 && !strings;) {
        Elf64_Dyn entries[32];

        read_at(fd, entries, sizeof entries, dynamic->p_offset + at);
        for (size_t i = 0; i < 32 && at < dynamic->p_filesz; i++, at += sizeof entries[0])
            if (entries[i].d_tag == DT_STRTAB)
                strings = entries[i].d_un.d_ptr;
            else if (entries[i].d_tag == DT_NEEDED && needed_count < MAX_NEEDED)
                needed[needed_count++] = entries[i].d_un.d_val;
    }
    for (const Elf64_Phdr *load = segments; load < segments + count; load++) {
        if (load->p_type != PT_LOAD || strings - load->p_vaddr >= load->p_filesz)
            continue;
        for (size_t i = 0; i < needed_count; i++) {
            char name[32] = "";

            read_at(fd, name, sizeof name - 1,
                    strings - load->p_vaddr + load->p_offset + needed[i]);
            if (preload_has_sanitizer(name))
                return true;
        }
    }
    return false;
}

static enum preload_fit elf_fit(int fd, const Elf64_Ehdr *header)
{
    const size_t count = header->e_phnum < MAX_SEGMENTS ? header->e_phnum : MAX_SEGMENTS;
    const Elf64_Phdr *dynamic = NULL;
    Elf64_Phdr segments[MAX_SEGMENTS];
    char loader[SCRIPT_LINE] = "";

    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != __ehdr_start.e_machine)
        return PRELOAD_FOREIGN;
    read_at(fd, segments, sizeof segments, header->e_phoff);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_INTERP)
            read_at(fd, loader, sizeof loader - 1, segments[i].p_offset);
        else if (segments[i].p_type == PT_DYNAMIC)
            dynamic = &segments[i];
    if (!*loader)
        return PRELOAD_STATIC;
    /* A glibc in another place (Nix, a bundle) may be too old for the agent, which is fatal. */
    if (strncmp(loader, "/lib", 4) != 0 || !strstr(loader, "/ld-linux"))
        return PRELOAD_FOREIGN;
    return dynamic && needs_sanitizer(fd, segments, count, dynamic) ? PRELOAD_SANITIZED
                                                                    : PRELOAD_FITS;
}

static bool changes_identity(const struct stat *info)
{
    return ((info->st_mode & S_ISUID) && info->st_uid != getuid()) ||
           ((info->st_mode & S_ISGID) && info->st_gid != getgid());
}

enum preload_fit preload_fit(const char *program)
{
    union {
        Elf64_Ehdr elf;
        char text[SCRIPT_LINE + 1];
    } start = {.text = ""};
    enum preload_fit fit = PRELOAD_UNREADABLE;
    struct stat info;

    for (int depth = 0; depth <= MAX_SCRIPT_DEPTH && program; depth++) {
        if (stat(program, &info) != 0 || !S_ISREG(info.st_mode))
            return PRELOAD_UNREADABLE;

        const int fd = (int)syscall(SYS_openat, AT_FDCWD, program, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            return PRELOAD_UNREADABLE;

        const bool is_loader = strstr(program, "/ld-linux");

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
        } else {
            fit = PRELOAD_FITS; /* execvp hands it to the shell. */
        }
        syscall(SYS_close, fd);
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
            if (stat(found, &info) == 0 && S_ISREG(info.st_mode) && access(found, X_OK) == 0)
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
