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
/* For each of the profile's strings, whether it names a function of the user's own. The caller
 * frees it. */
bool *own_function_names(const struct profile *profile);
/* The frame that answers for a stack: the innermost of the user's own, or else the leaf. */
size_t frames_owner(const frame_list *frames, const bool *is_own);
/* Whether a function is known only by its address. */
bool is_unnamed(const char *function);

#endif
