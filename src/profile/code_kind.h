/* Whose code a frame is. Every report that looks for the user's own code asks here. */
#ifndef VIGIL_PROFILE_CODE_KIND_H
#define VIGIL_PROFILE_CODE_KIND_H

#include "profile/profile.h"

enum code_kind {
    CODE_OWN,       /* the program, with the libraries that it chose */
    CODE_SYSTEM,    /* the kernel, a language's runtime or standard library, or Vigil */
    CODE_ALLOCATOR, /* an allocator, or a wrapper that only passes a request on to one */
    CODE_UNSEEN,    /* an admission such as [unsampled] */
};

/* `file` is the function's source and `module` the path of its binary. Either may be "". */
enum code_kind code_kind_of(const char *function, const char *file, const char *module);
enum code_kind frame_code_kind(const struct profile *profile, const struct frame *frame);

/* Whoever writes Python asks about their own lines. So a package's code counts for the script that
 * called it, and an installed native library's for either. */
enum standing { STANDING_NONE, STANDING_LIBRARY, STANDING_PACKAGE, STANDING_SCRIPT };

enum standing standing_of(const char *function, const char *file, const char *module);
/* The Python frame that answers for that one; or else that one itself. */
size_t frames_answerer(const struct profile *profile, const frame_list *frames, size_t index);
bool is_python_file(const char *file, const char *module);
bool is_python_frame(const struct profile *profile, const struct frame *frame);
bool could_be_the_executable(const char *path);
bool is_installed_library(const char *module);

static inline bool answers_for(enum standing caller, enum standing callee)
{
    return callee != STANDING_NONE && caller > callee;
}

/* For each of the profile's strings, whether it names a function of the user's own, and not one
 * that a caller mostly answers for. The caller frees it. */
bool *own_function_names(const struct profile *profile);
/* The frame that answers for a stack: the innermost of the user's own, or else the leaf. */
size_t frames_owner(const frame_list *frames, const bool *is_own);
/* For a stack with no code of the user's: the innermost caller in the library of Python or Go,
 * which says more than the runtime below it. Otherwise 1. */
size_t frames_most_telling(const struct profile *profile, const frame_list *frames);
bool is_vigil_function(const char *function);
/* As sample_frames, but without those of Vigil's own functions, unless there are no others. */
void sample_program_frames(const struct profile *profile, const struct sample *sample,
                           frame_list *frames);
/* Whether a function is known only by its address. */
bool is_unnamed(const char *function);

#endif
