/* Whose code a frame is. */
#include "profile/code_kind.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

static void expect(enum code_kind kind, const char *function, const char *file, const char *module)
{
    if (code_kind_of(function, file, module) != kind)
        fail_msg("%s is of kind %d", function, code_kind_of(function, file, module));
}

static void wrappers_are_known_by_their_form(void **state)
{
    static const char *const wrappers[] = {"malloc",           "reallocarray",
                                           "xmalloc",          "xstrdup",
                                           "g_try_malloc0_n",  "ztrymalloc_usable",
                                           "CRYPTO_malloc",    "sqlite3DbMallocRawNN",
                                           "PyMem_RawMalloc",  "Perl_safesysmalloc",
                                           "ruby_xrealloc2",   "llvm::safe_malloc(long)",
                                           "av_mallocz",       "checked_calloc",
                                           "__libc_calloc",    "operator new[](long)",
                                           "__rust_realloc",   "os::malloc(long)",
                                           "_PyObject_Malloc", "std::allocator<int>::allocate"};
    static const char *const own[] = {"grow_by_realloc", "do_malloc",   "malloc_heavy",
                                      "preallocate",     "test_malloc", "leak_malloc",
                                      "many_mallocs",    "TestMalloc",  "use_calloc",
                                      "via_strdup",      "dedup",       "allocate"};

    (void)state;
    for (size_t i = 0; i < COUNT(wrappers); i++)
        expect(CODE_ALLOCATOR, wrappers[i], "", "app");
    for (size_t i = 0; i < COUNT(own); i++)
        expect(CODE_OWN, own[i], "", "app");
}

static void standard_libraries_are_system_code(void **state)
{
    (void)state;
    expect(CODE_SYSTEM, "usleep", "", "/lib/libc.so.6");
    expect(CODE_SYSTEM, "sys_futex", "", "");
    expect(CODE_SYSTEM, "operator()", "/usr/include/c++/12/bits/stl_function.h", "app");
    expect(CODE_SYSTEM, "<alloc::vec::Vec<T> as core::clone::Clone>::clone", "", "app");
    expect(CODE_SYSTEM, "net/http.(*conn).serve", "net/http/server.go", "app");
    expect(CODE_SYSTEM, "Lock.acquire", "/usr/lib/python3.11/threading.py", "");
    expect(CODE_UNSEEN, "[unsampled]", "", "");
}

static void look_alikes_are_the_users_own(void **state)
{
    (void)state;
    expect(CODE_OWN, "sys_init", "", "app");
    expect(CODE_OWN, "deflate", "", "/lib/libz.so.1");
    expect(CODE_OWN, "sort.part.0", "/src/sort.c", "app");
    expect(CODE_OWN, "go.uber.org/zap.New", "zap/logger.go", "app");
    expect(CODE_OWN, "__getattr__", "/src/app.py", "/usr/bin/python3.11");
    expect(CODE_OWN, "get", "/usr/lib/python3/dist-packages/requests/api.py", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrappers_are_known_by_their_form),
        cmocka_unit_test(standard_libraries_are_system_code),
        cmocka_unit_test(look_alikes_are_the_users_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
