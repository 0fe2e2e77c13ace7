/* What is found in a Go program's code, against its symbol table. Arguments name programs to try
 * instead of those that the test builds. */
#include "runtime/go/layout.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

static char **programs;
static char folder[] = "/tmp/vigil-go-layout-XXXXXX";

static Elf64_Sym symbol(const struct image *image, const char *name)
{
    const struct bytes symbols = image_section(image, ".symtab")->bytes;
    const struct bytes names = image_section(image, ".strtab")->bytes;
    Elf64_Sym entry;

    for (size_t at = 0; bytes_read(symbols, at, &entry, sizeof entry); at += sizeof entry) {
        const char *text = bytes_text(names, entry.st_name);

        if (strncmp(text, "runtime.", 8) == 0 && strcmp(text + 8, name) == 0)
            return entry;
    }
    fail_msg("there is no runtime.%s", name);
    return entry;
}

static void assert_within(const struct image *image, const char *name, uint64_t address)
{
    const Elf64_Sym variable = symbol(image, name);

    assert_in_range(address, variable.st_value, variable.st_value + variable.st_size - 1);
}

static void check_program(const char *path)
{
    struct image *image = image_open(path, &(struct stat){0});
    struct go_table table = {0};
    struct go_layout layout = {0};

    print_message("%s\n", path);
    assert_non_null(image);
    go_table_open(&table, image);
    go_find_layout(image, &table, &layout);
    assert_true(go_release_is_known(table.release));
    assert_int_equal(layout.goroutines, symbol(image, "allgptr").st_value);
    assert_int_equal(layout.goroutine_count, symbol(image, "allglen").st_value);
    assert_int_equal(layout.machines, symbol(image, "allm").st_value);
    assert_int_equal(layout.reasons, symbol(image, "waitReasonStrings").st_value);
    assert_int_equal(layout.heap_rate, symbol(image, "MemProfileRate").st_value);
    assert_int_equal(layout.heap_buckets, symbol(image, "mbuckets").st_value);
    assert_int_equal(layout.heap_cycle,
                     symbol(image, table.release == 18 ? "mProf" : "mProfCycle").st_value);
    assert_int_equal(layout.mutex_rate, symbol(image, "mutexprofilerate").st_value);
    assert_int_equal(layout.mutex_buckets, symbol(image, "xbuckets").st_value);
    assert_int_equal(layout.processors, symbol(image, "allp").st_value);
    assert_within(image, "memstats", layout.statistics);
    assert_within(image, "memstats", layout.pauses);
    assert_within(image, "sweep", layout.sweep_state);
    assert_int_equal(layout.counters_size, table.release < 27 ? 32 : 16);
    assert_true(layout.has_goroutines && layout.has_heap && layout.has_caches);
    assert_in_range(layout.size, 300, symbol(image, "g0").st_size);
    image_free(image);
}

static char *build(const char *flags)
{
    char *path = xasprintf("%s/program", folder);
    char *command =
        xasprintf("CGO_ENABLED=0 go build %s -o %s tests/workloads/go/heap.go", flags, path);

    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
    free(command);
    return path;
}

static void variables_are_where_the_symbols_say(void **state)
{
    (void)state;
    for (char **path = programs; *path; path++)
        check_program(*path);
    for (int is_pie = 0; !*programs && is_pie < 2; is_pie++) {
        char *path = build(is_pie ? "-buildmode=pie" : "");

        check_program(path);
        unlink(path);
        free(path);
    }
}

/* The program with its function data `shift` words on in moduledata, and another release's name. */
static struct image *as_release(const char *path, unsigned release, unsigned shift)
{
    struct image *real = image_open(path, &(struct stat){0});
    const size_t size = real->file.size;
    uint8_t *copy = memcpy(image_allocate(size), real->file.data, size);
    uint8_t *module =
        copy + (image_at(real, symbol(real, "firstmoduledata").st_value).data - real->file.data);
    uint8_t *version = copy + (image_section(real, ".go.buildinfo")->bytes.data - real->file.data);

    /* Word 37 comes before it in every release. */
    memmove(module + (37 + shift) * 8, module + 37 * 8, 8 * 8);
    version[33 + 4] = (uint8_t)('0' + release / 10);
    version[33 + 5] = (uint8_t)('0' + release % 10);
    image_free(real);
    return image_adopt(copy, size, 0);
}

static bool names_inlined_call(const struct go_table *table)
{
    static struct names names;
    uint64_t size, entry = go_table_function(table, "main.viaInlined", &size);

    memset(&names, 1, sizeof names); /* Every field must be set. */
    for (uint64_t at = entry; at < entry + size; at++)
        if (go_table_names(table, at, &names) && names.count == 2)
            return strcmp(names.frames[0].function, "main.inlined") == 0 && !names.frames[1].home;
    return false;
}

static void a_later_release_keeps_its_names_and_is_not_written_to(void **state)
{
    char *path = build("");

    (void)state;
    for (unsigned release = GO_NEWEST; release <= GO_NEWEST + 1; release++) {
        struct image *image = as_release(path, release, release - 24);
        struct go_table table = {0};
        struct go_layout layout = {0};

        go_table_open(&table, image);
        go_find_layout(image, &table, &layout);
        assert_int_equal(table.release, release);
        assert_true(names_inlined_call(&table));
        assert_int_equal(layout.has_heap, release == GO_NEWEST);
        image_free(image);
    }
    unlink(path);
    free(path);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_where_the_symbols_say),
        cmocka_unit_test(a_later_release_keeps_its_names_and_is_not_written_to),
    };

    programs = argv + (argc > 0);

    const int failed = !mkdtemp(folder) || cmocka_run_group_tests(tests, NULL, NULL);

    rmdir(folder);
    return failed;
}
