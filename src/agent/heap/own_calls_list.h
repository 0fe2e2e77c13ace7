/* The allocators' own calls. Their arguments are a, b, c, d and e, each a word.
 *
 *   NEW(name, size)   RESIZE(name, old block, size)   DELETE(name)   SPECIAL(name)
 */
#ifndef VIGIL_AGENT_HEAP_OWN_CALLS_LIST_H
#define VIGIL_AGENT_HEAP_OWN_CALLS_LIST_H

/* clang-format off */
#define CXX_CALLS(NEW, DELETE) \
    NEW(_Znwm, a) NEW(_Znam, a) NEW(_ZnwmRKSt9nothrow_t, a) NEW(_ZnamRKSt9nothrow_t, a) \
    NEW(_ZnwmSt11align_val_t, a) NEW(_ZnamSt11align_val_t, a) \
    NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, a) NEW(_ZnamSt11align_val_tRKSt9nothrow_t, a) \
    DELETE(_ZdlPv) DELETE(_ZdaPv) DELETE(_ZdlPvm) DELETE(_ZdaPvm) DELETE(_ZdlPvRKSt9nothrow_t) \
    DELETE(_ZdaPvRKSt9nothrow_t) DELETE(_ZdlPvSt11align_val_t) DELETE(_ZdaPvSt11align_val_t) \
    DELETE(_ZdlPvmSt11align_val_t) DELETE(_ZdaPvmSt11align_val_t) \
    DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t) DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define GLIBC_CALLS(NEW, RESIZE, DELETE) \
    NEW(__libc_malloc, a) NEW(__libc_calloc, a * b) NEW(__libc_memalign, b) NEW(__libc_valloc, a) \
    NEW(__libc_pvalloc, a) RESIZE(__libc_realloc, a, b) DELETE(__libc_free) DELETE(cfree)

#define JEMALLOC_CALLS(NEW, RESIZE, DELETE, SPECIAL) \
    NEW(mallocx, a) RESIZE(rallocx, a, b) SPECIAL(xallocx) DELETE(dallocx) DELETE(sdallocx) \
    DELETE(free_sized) DELETE(free_aligned_sized) SPECIAL(mallctl) SPECIAL(mallctlbymib)

#define TCMALLOC_CALLS(NEW, RESIZE, DELETE, SPECIAL) \
    NEW(tc_malloc, a) NEW(tc_malloc_skip_new_handler, a) NEW(tc_calloc, a * b) NEW(tc_memalign, b) \
    NEW(tc_valloc, a) NEW(tc_pvalloc, a) NEW(tc_new, a) NEW(tc_new_nothrow, a) NEW(tc_newarray, a) \
    NEW(tc_newarray_nothrow, a) NEW(tc_new_aligned, a) NEW(tc_new_aligned_nothrow, a) \
    NEW(tc_newarray_aligned, a) NEW(tc_newarray_aligned_nothrow, a) SPECIAL(tc_posix_memalign) \
    RESIZE(tc_realloc, a, b) DELETE(tc_free) DELETE(tc_free_sized) DELETE(tc_cfree) \
    DELETE(tc_delete) DELETE(tc_delete_sized) DELETE(tc_delete_nothrow) DELETE(tc_delete_aligned) \
    DELETE(tc_delete_sized_aligned) DELETE(tc_delete_aligned_nothrow) DELETE(tc_deletearray) \
    DELETE(tc_deletearray_sized) DELETE(tc_deletearray_nothrow) DELETE(tc_deletearray_aligned) \
    DELETE(tc_deletearray_sized_aligned) DELETE(tc_deletearray_aligned_nothrow)

/* Most come in two forms, the second with a heap as its first argument. */
#define MI_NEW(NEW, name, size, size_with_heap) \
    NEW(mi_##name, size) NEW(mi_heap_##name, size_with_heap)
#define MI_RESIZE(RESIZE, name, size, size_with_heap) \
    RESIZE(mi_##name, a, size) RESIZE(mi_heap_##name, b, size_with_heap)
#define MI_ALIGNED(FORMS, KIND, name, ...) \
    FORMS(KIND, name, __VA_ARGS__) FORMS(KIND, name##_aligned, __VA_ARGS__) \
    FORMS(KIND, name##_aligned_at, __VA_ARGS__)
#define TEXT_SIZE (block ? strlen(block) + 1 : 0)

#define MIMALLOC_CALLS(NEW, RESIZE, DELETE, SPECIAL) \
    MI_ALIGNED(MI_NEW, NEW, malloc, a, b) MI_ALIGNED(MI_NEW, NEW, zalloc, a, b) \
    MI_ALIGNED(MI_NEW, NEW, calloc, a * b, b * c) MI_NEW(NEW, mallocn, a * b, b * c) \
    MI_NEW(NEW, malloc_small, a, b) NEW(mi_zalloc_small, a) \
    MI_NEW(NEW, strdup, TEXT_SIZE, TEXT_SIZE) MI_NEW(NEW, strndup, TEXT_SIZE, TEXT_SIZE) \
    NEW(mi_memalign, b) NEW(mi_aligned_alloc, b) NEW(mi_valloc, a) NEW(mi_pvalloc, a) \
    NEW(mi_new, a) NEW(mi_new_nothrow, a) NEW(mi_new_aligned, a) NEW(mi_new_aligned_nothrow, a) \
    NEW(mi_new_n, a * b) NEW(mi_heap_alloc_new, b) NEW(mi_heap_alloc_new_n, b * c) \
    MI_ALIGNED(MI_RESIZE, RESIZE, realloc, b, c) MI_ALIGNED(MI_RESIZE, RESIZE, rezalloc, b, c) \
    MI_ALIGNED(MI_RESIZE, RESIZE, recalloc, b * c, c * d) \
    MI_RESIZE(RESIZE, reallocn, b * c, c * d) RESIZE(mi_reallocarray, a, b * c) \
    RESIZE(mi_aligned_recalloc, a, b * c) RESIZE(mi_aligned_offset_recalloc, a, b * c) \
    RESIZE(mi_new_realloc, a, b) RESIZE(mi_new_reallocn, a, b * c) \
    SPECIAL(mi_posix_memalign) SPECIAL(mi_heap_destroy) SPECIAL(mi_reallocf) SPECIAL(reallocf) \
    DELETE(mi_free) DELETE(mi_free_size) DELETE(mi_free_aligned) DELETE(mi_free_size_aligned)

#define OWN_CALLS(NEW, RESIZE, DELETE, SPECIAL) \
    GLIBC_CALLS(NEW, RESIZE, DELETE) CXX_CALLS(NEW, DELETE) \
    JEMALLOC_CALLS(NEW, RESIZE, DELETE, SPECIAL) TCMALLOC_CALLS(NEW, RESIZE, DELETE, SPECIAL) \
    MIMALLOC_CALLS(NEW, RESIZE, DELETE, SPECIAL)
/* clang-format on */

#endif
