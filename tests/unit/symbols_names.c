/* Names from every kind of build and of debug file. tests/workloads/named.c has the right answers.
 */
#include "traced.h"

#include "base/text/demangle.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <inttypes.h>

#define BUILD "cc -O2 -g $W/named.c -o $T/named"
#define SEPARATE "cd $T && objcopy --only-keep-debug named named.dbg && strip named"
#define LINK " && objcopy --add-gnu-debuglink=named.dbg named"
#define BY_BUILD_ID "cd $T && id=$(readelf -n named | sed -n 's|.*Build ID: \\(..\\)|\\1/|p') && "

static const struct names *leaf_names(const char *command)
{
    forget_modules();
    sample_at_mark(command);
    return names_at(t.unwound.frames[0].position);
}

static void assert_all_is_known(void)
{
    const struct names *names = leaf_names("$T/named");

    assert_int_equal(names->quality, NAMES_DEBUG);
    assert_null(names->problem);
    assert_int_equal(names->count, 2);
    assert_int_equal(names->frames[0].line, 16);
    assert_int_equal(names->frames[0].start_line, 14);
    assert_int_equal(names->frames[1].line, 23);
    assert_int_equal(names->frames[1].start_line, 21);
    for (size_t i = 0; i < names->count; i++) {
        assert_int_equal(names->frames[i].file[0], '/');
        assert_contains(names->frames[i].file, "/tests/workloads/named.c");
    }
    assert_complete_with("inner < middle < outer < main < ");
}

static uint64_t symbol_address(const char *file, const char *pattern)
{
    char *path = xasprintf("%s/address", t.folder);

    shell("nm %s | grep ' %s' > $T/address", file, pattern);
    assert_true(file_read(path, 4096, &t.text, NULL));
    free(path);
    return strtoull(buffer_text(&t.text), NULL, 16);
}

static void every_linker_and_debug_format_gives_names_and_lines(void **state)
{
    static const char *const ways[] = {
        "cc",
        "cc -no-pie",
        "cc -static",
        "cc -static-pie",
        "cc -fuse-ld=gold",
        "cc -fuse-ld=lld",
        "cc -fuse-ld=lld -no-pie",
        "cc -fuse-ld=mold",
        "cc -Wl,-z,noseparate-code -ffunction-sections -Wl,--gc-sections",
        "cc -Wl,-z,max-page-size=0x200000",
        "cc -gdwarf-2",
        "cc -gdwarf-4 -gz=zlib-gnu",
        "cc -gdwarf64",
        "cc -gz",
        "cc -Wl,--compress-debug-sections=zstd",
        "cc -flto",
        "cc -gsplit-dwarf",
        "cc -gsplit-dwarf -gdwarf-4",
        "clang",
        "clang -gline-tables-only -fdebug-info-for-profiling",
        "clang -gsplit-dwarf",
    };

    (void)state;
    for (size_t i = 0; i < COUNT(ways); i++) {
        print_message("%s\n", ways[i]);
        shell("source=$PWD/$W/named.c; cd $T && %s -O2 -g $source -o named 2> /dev/null", ways[i]);
        assert_all_is_known();
    }
}

static void a_relative_source_path_is_made_absolute(void **state)
{
    (void)state;
    shell("cd tests/unit && cc -O2 -g ../workloads/./named.c -o $T/named");
    assert_all_is_known();
}

static void a_symbol_table_folds_copies_into_their_function(void **state)
{
    (void)state;
    shell("cc -O3 $W/named.c -o $T/named && nm $T/named | grep -q middle.constprop");
    assert_int_equal(leaf_names("$T/named")->quality, NAMES_SYMBOLS);
    assert_complete_with("middle < outer < main");
}

static void a_stripped_function_is_named_by_its_start(void **state)
{
    static const char *const strippers[] = {"strip $T/named",
                                            "llvm-strip --strip-sections $T/named"};

    (void)state;
    for (size_t i = 0; i < COUNT(strippers); i++) {
        shell(BUILD " -rdynamic -fno-toplevel-reorder");

        char *expected =
            xasprintf("named+0x%" PRIx64 " < outer < main", symbol_address("$T/named", "middle"));

        shell("%s", strippers[i]);
        assert_false(leaf_names("$T/named")->named);
        assert_int_equal(t.names.quality, NAMES_EXPORTED);
        assert_complete_with(expected);
        free(expected);
    }
}

static void a_debug_file_is_found_by_its_link(void **state)
{
    (void)state;
    shell(BUILD " && " SEPARATE LINK);
    assert_all_is_known();
    shell(BUILD " -Wl,--build-id=none && " SEPARATE LINK " && mkdir .debug && mv named.dbg .debug");
    assert_all_is_known();
}

static void a_debug_file_is_found_by_build_id_and_gives_unwind_tables(void **state)
{
    (void)state;
    shell(BUILD " -fno-asynchronous-unwind-tables && " SEPARATE);
    shell(BY_BUILD_ID "install -D named.dbg .build-id/$id.debug && rm named.dbg");
    setenv("VIGIL_DEBUG_DIRS", t.folder, 1);
    assert_all_is_known();
}

static void a_debug_file_from_another_build_is_refused(void **state)
{
    static const char *const ids[] = {"sha1", "none"};

    (void)state;
    for (size_t i = 0; i < COUNT(ids); i++) {
        shell(BUILD " -Wl,--build-id=%s && " SEPARATE LINK, ids[i]);
        shell("cc -O2 -g -DSECOND_BUILD $W/named.c -o $T/named.dbg -Wl,--build-id=%s", ids[i]);
        assert_false(leaf_names("$T/named")->named);
        assert_contains(t.names.problem, "named.dbg is from another build");
        assert_null(strstr(stack_text(), "outer"));
    }
}

static void what_dwz_moved_away_is_found(void **state)
{
    (void)state;
    shell(BUILD " && cd $T && cp named twin && dwz -m shared.dbg -M shared.dbg named twin");
    assert_all_is_known();
    shell("rm $T/shared.dbg");
    assert_contains(leaf_names("$T/named")->problem, "dwz");
    assert_complete_with("middle < outer < main");
}

static void a_lost_dwo_file_leaves_symbols_and_lines(void **state)
{
    (void)state;
    shell(BUILD " -gsplit-dwarf && cd $T && for part in *.dwo; do rm $part; mkfifo $part; done");
    assert_contains(leaf_names("$T/named")->problem, ".dwo");
    assert_int_equal(t.names.frames[0].line, 16);
    assert_complete_with("middle < outer < main");
}

static void mini_debug_info_names_a_stripped_program(void **state)
{
    (void)state;
    shell(BUILD " && " SEPARATE " && strip -g named.dbg && xz named.dbg && "
                "objcopy --add-section .gnu_debugdata=named.dbg.xz named");
    assert_int_equal(leaf_names("$T/named")->quality, NAMES_SYMBOLS);
    assert_complete_with("middle < outer < main");
}

/* Answers every request on a loopback port with one file. */
static pid_t serve_file(const char *name)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char text[4096];

    assert_int_equal(bind(listener, (void *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 4), 0);
    getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
    snprintf(text, sizeof text, "http://127.0.0.1:%d", ntohs(address.sin_port));
    setenv("DEBUGINFOD_URLS", text, 1);
    snprintf(text, sizeof text, "%s/%s", t.folder, name);
    assert_true(file_read(text, 1 << 24, &t.text, NULL));

    const pid_t server = fork();

    if (server != 0) {
        close(listener);
        return server;
    }
    for (alarm(60);;) {
        const int client = accept(listener, NULL, NULL);

        if (read(client, text, sizeof text) > 0) {
            dprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %zu\r\n\r\n", t.text.size);
            write_fully(client, t.text.bytes, t.text.size);
        }
        close(client);
    }
}

static void debuginfod_is_asked_only_when_it_is_named(void **state)
{
    (void)state;
    shell(BUILD " && " SEPARATE);
    assert_false(leaf_names("$T/named")->named);
    assert_null(dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NOLOAD));

    const pid_t server = serve_file("named.dbg");
    char *cache = xasprintf("%s/cache", t.folder);

    setenv("no_proxy", "127.0.0.1", 1);
    setenv("DEBUGINFOD_CACHE_PATH", cache, 1);
    forget_modules();
    module_set_hurry(t.modules);
    sample_at_mark("$T/named");
    assert_false(names_at(t.unwound.frames[0].position)->named);
    assert_all_is_known();
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
    shell("rm -r $T/cache");
    assert_contains(leaf_names("$T/named")->problem, "DEBUGINFOD_URLS");
    free(cache);
}

static void cpp_names_are_qualified(void **state)
{
    static const char *const compilers[] = {"c++", "clang++"};

    (void)state;
    for (size_t i = 0; i < COUNT(compilers); i++) {
        shell("%s -O2 -g $W/named.cc -o $T/named", compilers[i]);
        leaf_names("$T/named");
        assert_complete_with("shop::(anonymous namespace)::Till::ring < "
                             "shop::(anonymous namespace)::pay < shop::Basket<int>::total");
        assert_complete_with("operator() < shop::Basket<int>::total < shop::visit < main");
    }
}

static void rust_names_have_no_hash(void **state)
{
    (void)state;
    if (system("command -v rustc > /dev/null") != 0)
        skip();
    shell("rustc -O -g $W/named.rs -o $T/named");
    leaf_names("$T/named");
    assert_complete_with("named::shop::Till::ring < named::shop::pay < named::main < ");
}

static void mangled_names_become_plain(void **state)
{
    static const char *const pairs[][2] = {
        {"_ZN4shop3payEi.constprop.0.isra.0", "shop::pay"},
        {"_Z3maxIiET_S0_S0_.cold", "max<int>"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"},
        {"_RNvNtCs1234_5named4shop3pay", "named::shop::pay"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"work.part.0", "work"},
        {"main._omp_fn.0", "main._omp_fn.0"},
        {"_Znot_mangled", "_Znot_mangled"},
    };
    struct arena arena = {0};

    (void)state;
    for (size_t i = 0; i < COUNT(pairs); i++)
        assert_string_equal(demangle(plain_symbol(pairs[i][0], &arena), &arena), pairs[i][1]);
    arena_free(&arena);
}

static void libc_and_the_vdso_have_their_public_names(void **state)
{
    static const char *const functions[] = {
        "read",   "malloc",           "free", "clock_nanosleep", "pthread_mutex_lock",
        "fwrite", "__libc_start_main"};
    void *libc = dlopen("libc.so.6", RTLD_LAZY), *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY);

    (void)state;
    assert_true(file_read("/proc/self/maps", 1 << 24, &t.text, NULL));
    address_space_map_text(t.space, getpid(), buffer_text(&t.text));
    for (size_t i = 0; i < COUNT(functions); i++) {
        const struct names *names = names_at((uintptr_t)dlsym(libc, functions[i]) + 1);

        assert_string_equal(names->frames[names->count - 1].function, functions[i]);
    }
    assert_string_equal(names_at((uintptr_t)dlsym(vdso, "__vdso_time"))->frames[0].function,
                        "__vdso_time");
}

static void a_stub_is_named_for_its_function(void **state)
{
    static const char *const ways[] = {"",
                                       "-Wl,-z,now",
                                       "-fcf-protection -Wl,-z,ibtplt",
                                       "-fuse-ld=gold",
                                       "-fuse-ld=lld",
                                       "-fuse-ld=mold"};

    (void)state;
    for (size_t i = 0; i < COUNT(ways); i++) {
        shell(BUILD " -s %s", ways[i]);
        leaf_names("$T/named");
        while (!strchr(stack_text(), '@') && resume(t.pid, PTRACE_SINGLESTEP, 0)) {
            take_sample(t.pid);
            unwind_sample();
        }
        assert_complete_with("getenv@plt < named+0x");
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(every_linker_and_debug_format_gives_names_and_lines),
        TEST(a_relative_source_path_is_made_absolute),
        TEST(a_symbol_table_folds_copies_into_their_function),
        TEST(a_stripped_function_is_named_by_its_start),
        TEST(a_debug_file_is_found_by_its_link),
        TEST(a_debug_file_is_found_by_build_id_and_gives_unwind_tables),
        TEST(a_debug_file_from_another_build_is_refused),
        TEST(what_dwz_moved_away_is_found),
        TEST(a_lost_dwo_file_leaves_symbols_and_lines),
        TEST(mini_debug_info_names_a_stripped_program),
        TEST(debuginfod_is_asked_only_when_it_is_named),
        TEST(cpp_names_are_qualified),
        TEST(rust_names_have_no_hash),
        TEST(mangled_names_become_plain),
        TEST(libc_and_the_vdso_have_their_public_names),
        TEST(a_stub_is_named_for_its_function),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
