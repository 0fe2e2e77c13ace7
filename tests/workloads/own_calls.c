/* own_calls [LIBRARY]: `held` keeps 3 blocks of 1,000 bytes and `released` none, by the calls of
 * the allocator that it is linked with, or as a library that is opened with RTLD_DEEPBIND. */
#include "burn.h"

#include <dlfcn.h>

static void *volatile kept;

#if defined JEMALLOC
#include <jemalloc/jemalloc.h>
#define OWN_NEW(size) mallocx(size, 0)
#define OWN_RESIZE(block, size) rallocx(block, size, 0)
#define OWN_DELETE(block) sdallocx(block, 1000, 0)
#elif defined TCMALLOC
void *tc_malloc(size_t size), *tc_realloc(void *block, size_t size), tc_free(void *block);
#define OWN_NEW tc_malloc
#define OWN_RESIZE tc_realloc
#define OWN_DELETE tc_free
#elif defined MIMALLOC
void *mi_zalloc(size_t size), *mi_realloc(void *block, size_t size), mi_free(void *block);
void *mi_heap_new(void), *mi_heap_malloc(void *heap, size_t size), mi_heap_destroy(void *heap);
#define OWN_NEW mi_zalloc
#define OWN_RESIZE mi_realloc
#define OWN_DELETE mi_free
#else
#define OWN_NEW malloc
#define OWN_RESIZE realloc
#define OWN_DELETE free
#endif

static NAMED void held(void)
{
    kept = OWN_NEW(1000);
    kept = OWN_RESIZE(kept = malloc(10), 1000);
    kept = realloc(kept = OWN_NEW(10), 1000);
}

static NAMED void released(void *from_outside)
{
    OWN_DELETE(from_outside);
    OWN_DELETE(kept = malloc(1000));
    free(kept = OWN_NEW(1000));
#ifdef MIMALLOC
    void *heap = mi_heap_new();

    kept = mi_heap_malloc(heap, 1000);
    mi_heap_destroy(heap);
#endif
    KEEP_FRAME();
}

void use(void *from_outside)
{
    held();
    released(from_outside);
    KEEP_FRAME();
}

static NAMED void *handed_over(void)
{
    return kept = malloc(1000);
}

int main(int argc, char **argv)
{
    void (*user)(void *) = use;

    if (argc > 1)
        user = dlsym(dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND), "use");
    CHECK(user != NULL);
    user(handed_over());
    return 0;
}
