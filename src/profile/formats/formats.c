/* Binary formats are known by their first bytes, but for pprof, which has no signature: it is
 * simply tried. What remains is text. */
#include "profile/formats/formats.h"

#include "profile/formats/folded.h"
#include "profile/formats/gzip.h"
#include "profile/formats/legacy.h"
#include "profile/formats/plain_text.h"
#include "profile/formats/pprof.h"

void notes_warn(struct file_notes *notes, const char *format, ...)
{
    struct buffer text = {0};
    va_list args;

    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    ARRAY_PUSH(notes->warnings, buffer_text(&text));
}

void notes_free(struct file_notes *notes)
{
    ARRAY_EACH (warning, notes->warnings)
        free(*warning);
    ARRAY_FREE(notes->warnings);
    ARRAY_FREE(notes->inodes);
}

/* Files that are given in place of a profile, by mistake or in hope. */
static const char *known_stranger(const char *bytes, size_t size)
{
    static const char *const strangers[][2] = {
        {"PERFILE2", "it is perf's own format; `perf script | stackcollapse-perf.pl` makes folded "
                     "stacks of it"},
        {"\177ELF", "it is a program, not a profile; `vigil run -- PROGRAM` profiles one"},
        {"\x28\xb5\x2f\xfd", "it is compressed with zstd; run unzstd on it first"},
        {"\3757zXZ", "it is compressed with xz; run unxz on it first"},
        {"BZh9", "it is compressed with bzip2; run bunzip2 on it first"},
        {"PK\3\4", "it is a zip archive; unpack it first"},
        {"\x1f\x8b", "it is gzipped twice; run gunzip on it first"},
        {"<?xml", "it is a picture, not a profile; give the .pprof file beside it"},
        {"<!DOCTYPE", "it is a web page, not a profile"},
        {"<!doctype", "it is a web page, not a profile"},
        {"{\n", "it is JSON, not a profile; give a run's folder or a .pprof file"},
        {"{\"", "it is JSON, not a profile; give a run's folder or a .pprof file"},
        {"# callgrind", "it is callgrind's format, which Vigil does not read"},
    };

    for (size_t i = 0; i < COUNT(strangers); i++)
        if (size >= strlen(strangers[i][0]) &&
            memcmp(bytes, strangers[i][0], strlen(strangers[i][0])) == 0)
            return strangers[i][1];
    return NULL;
}

static bool read_into(struct profile **profile, const char *bytes, size_t size,
                      struct file_notes *notes, struct error *error)
{
    if (!size)
        return FAIL(error, "it is empty: the program probably crashed, was killed or called _exit "
                           "before its profiler wrote, or the disk was full; `vigil run` keeps "
                           "the profile however a program ends");
    if (known_stranger(bytes, size))
        return FAIL(error, "%s", known_stranger(bytes, size));
    if (is_legacy_cpu(bytes, size))
        return legacy_cpu_read(*profile = profile_new(), bytes, size, notes, error);
    *profile = pprof_decode(bytes, size, error);
    if (*profile)
        return true;

    struct buffer text = {0};
    /* A pprof file opens with a sample type, or from Go's runtime with the time. */
    const bool like_pprof = *bytes == '\n' || *bytes == 0x48 || *bytes == 0x32;
    bool done = false;

    if (!plain_text_decode(bytes, size, &text)) {
        if (!like_pprof)
            error_set(error, NOT_A_PROFILE);
    } else if (is_legacy_heap(buffer_text(&text))) {
        done = legacy_heap_read(*profile = profile_new(), text.bytes, notes, error);
    } else {
        done = folded_read(*profile = profile_new(), text.bytes, notes, error);
    }
    buffer_free(&text);
    return done;
}

struct profile *profile_read(const void *bytes, size_t size, struct file_notes *notes,
                             struct error *error)
{
    struct profile *profile = NULL;
    struct buffer plain = {0};
    bool done = is_gzip(bytes, size)
                    ? gzip_expand(bytes, size, &plain, error) &&
                          read_into(&profile, plain.bytes, plain.size, notes, error)
                    : read_into(&profile, bytes, size, notes, error);

    buffer_free(&plain);
    if (done && !profile_sums_fit(profile))
        done = FAIL(error, "its counts are absurd: they add up to over 2^62");
    if (done)
        return profile;
    profile_free(profile);
    return NULL;
}
