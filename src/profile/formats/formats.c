/* Binary formats are known by their first bytes, but for pprof, which has no signature: it is
 * simply tried. What remains is text. */
#include "profile/formats/formats.h"

#include "profile/formats/folded.h"
#include "profile/formats/gzip.h"
#include "profile/formats/legacy/legacy.h"
#include "profile/formats/perf/script.h"
#include "profile/formats/plain_text.h"
#include "profile/formats/pprof.h"
#include "profile/formats/strangers.h"

void notes_warn(struct file_notes *notes, const char *format, ...)
{
    ARRAY_PUSH(notes->warnings, FORMATTED(format));
}

void notes_free(struct file_notes *notes)
{
    ARRAY_EACH (warning, notes->warnings)
        free(*warning);
    ARRAY_FREE(notes->warnings);
    ARRAY_FREE(notes->inodes);
    free(notes->drop_frames);
    free(notes->keep_frames);
}

static bool read_text(struct profile *profile, char *text, struct file_notes *notes,
                      struct error *error)
{
    if (is_legacy_heap(text))
        return legacy_heap_read(profile, text, notes, error);
    if (is_go_counts(text))
        return go_counts_read(profile, text, notes, error);
    if (is_perf_script(text))
        return perf_script_read(profile, text, notes, error);
    if (stranger_by_lines(text))
        return FAIL(error, "%s", stranger_by_lines(text));
    if (is_legacy_contention(text))
        return legacy_contention_read(profile, text, notes, error);
    return folded_read(profile, text, notes, error);
}

static bool read_into(struct profile **profile, const char *bytes, size_t size,
                      struct file_notes *notes, struct error *error)
{
    if (!size)
        return FAIL(error, "it is empty: the program probably crashed, was killed or called _exit "
                           "before its profiler wrote, or the disk was full; `vigil run` keeps "
                           "the profile however a program ends");
    if (stranger_by_first_bytes(bytes, size))
        return FAIL(error, "%s", stranger_by_first_bytes(bytes, size));
    if (is_legacy_cpu(bytes, size))
        return legacy_cpu_read(*profile = profile_new(), bytes, size, notes, error);
    *profile = pprof_read(bytes, size, notes, error);
    if (*profile)
        return true;

    struct buffer text = {0};
    /* A pprof file opens with a sample type, or from Go's runtime with the time. */
    const bool like_pprof = *bytes == '\n' || *bytes == 0x48 || *bytes == 0x32;
    bool done = false;

    if (!plain_text_decode(bytes, size, &text)) {
        if (!like_pprof)
            error_set(error, NOT_A_PROFILE);
    } else {
        done = read_text(*profile = profile_new(), buffer_text(&text), notes, error);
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
