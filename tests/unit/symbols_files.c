/* Files that vanish, change, lie elsewhere or are not what they claim to be; and JIT maps. */
#include "base/clock.h"
#include "runtime/runtime.h"
#include "traced.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define PROGRAM "cc -O2 -g $W/named.c -o $T/named"
#define LIBRARY "cc -O2 -g -shared -fPIC -DLIBRARY $W/named.c"
enum { BASE = 0x10000000, NOBODY = 65534 };

static const char *scratch(const char *name)
{
    static char path[128];

    snprintf(path, sizeof path, "%s/%s", t.folder, name);
    return path;
}

/* Maps a whole file at BASE, with no process behind it. */
static struct module *map_file(const char *path)
{
    struct stat status = {0};
    uint64_t address;

    stat(path, &status);
    address_space_map(t.space, &(struct code_mapping){0, BASE, BASE + (1 << 26), 0, path,
                                                      status.st_dev, status.st_ino});
    return address_space_find(t.space, BASE, &address);
}

static void stop_in_library(const char *command)
{
    shell(PROGRAM " && " LIBRARY " -o $T/lib.so");
    start_program(command);
    run_to_mark();
    take_sample(t.pid);
}

static void a_file_that_is_held_outlives_its_name_and_process(void **state)
{
    (void)state;
    stop_in_library("$T/named $T/lib.so");
    map_program();
    end_program();
    shell("rm $T/named $T/lib.so");
    unwind_sample();
    assert_complete_with("inner < middle < outer < main");
}

static void a_replaced_file_never_lends_its_names(void **state)
{
    (void)state;
    stop_in_library("$T/named $T/lib.so");
    shell("rm $T/named && " LIBRARY " -DSECOND_BUILD -o $T/new.so && mv $T/new.so $T/lib.so");
    unwind_sample();
    assert_complete_with(" < outer < main");
}

/* Without privilege /proc/PID/map_files cannot be opened. */
static void a_deleted_library_is_read_from_memory(void **state)
{
    (void)state;
    shell(PROGRAM " && " LIBRARY " -o $T/lib.so && chmod 755 $T");
    start_program(getuid()
                      ? "$T/named $T/lib.so"
                      : "setpriv --reuid=65534 --regid=65534 --clear-groups $T/named $T/lib.so");
    if (getuid() == 0)
        run_to_mark(); /* the second exec */
    run_to_mark();
    take_sample(t.pid);
    shell("rm $T/lib.so");
    if (getuid() == 0)
        assert_int_equal(setresgid(NOBODY, NOBODY, 0) || setresuid(NOBODY, NOBODY, 0), 0);
    map_program();
    if (setresuid(0, 0, 0) == 0)
        assert_int_equal(setresgid(0, 0, 0), 0);
    unwind_sample();
    assert_complete_with(" < outer < main");
    assert_contains(names_at(t.unwound.frames[0].position)->problem, "was deleted or replaced");
    assert_contains(t.names.frames[0].function, "lib.so+0x");
}

static void files_in_another_mount_namespace_are_found(void **state)
{
    static const char *const mounts[] = {
        "mount --bind $T/inside $T/view",
        "mount -t overlay -o lowerdir=$T/inside:$T/empty overlay $T/view",
    };

    (void)state;
    if (system("unshare -rm true 2> /dev/null") != 0)
        skip();
    shell("mkdir $T/inside $T/view $T/empty && cc -O2 -g $W/named.c -o $T/inside/named && "
          "cc -O2 -g -DSECOND_BUILD $W/named.c -o $T/view/named");
    for (size_t i = 0; i < COUNT(mounts); i++) {
        char *command = xasprintf("unshare -rm sh -c '%s; exec $T/view/named'", mounts[i]);

        forget_modules();
        start_program(command);
        for (int stops = 0; stops < 3; stops++) /* two execs, and the mark */
            run_to_mark();
        take_sample(t.pid);
        unwind_sample();
        assert_complete_with("inner < middle < outer < main");
        free(command);
    }
}

static void a_file_that_contradicts_the_mapping_is_not_used(void **state)
{
    const struct code_mapping claims[] = {
        {0, BASE, BASE + 0x2000, 0, scratch("named"), .inode = 1},
        {0, BASE, BASE + 0x2000, 0, scratch("named"), .build_id = {1, 2}, .build_id_size = 20},
    };

    (void)state;
    shell(PROGRAM);
    for (size_t i = 0; i < COUNT(claims); i++) {
        address_space_map(t.space, &claims[i]);
        assert_int_equal(names_at(BASE + 0x1100)->quality, NAMES_UNREADABLE);
        assert_string_equal(t.names.frames[0].function, "named+0x0");
        assert_contains(t.names.problem, "keep it in place");
    }
}

static void a_file_changed_in_place_is_given_up(void **state)
{
    static const char *const changes[] = {
        "truncate -s 0 $T/lib.so",
        "truncate -s 4096 $T/lib.so",
        LIBRARY " -DSECOND_BUILD -o $T/new.so && cat $T/new.so > $T/lib.so",
    };

    (void)state;
    for (size_t i = 0; i < COUNT(changes); i++) {
        forget_modules();
        stop_in_library("$T/named $T/lib.so");
        map_program();
        shell("%s", changes[i]);
        assert_int_equal(unwind_sample(), UNWIND_STUCK);
        assert_int_equal(names_at(t.unwound.frames[0].position)->quality, NAMES_UNREADABLE);
        assert_contains(t.names.problem, "overwritten");
    }
}

static void a_file_is_one_module_until_it_changes(void **state)
{
    (void)state;
    shell(PROGRAM " && ln -s named $T/link");

    struct module *first = map_file(scratch("link"));

    assert_ptr_equal(map_file(scratch("named")), first);
    assert_string_equal(module_identity(first)->path, scratch("named"));
    shell("cat /bin/true > $T/named");
    assert_ptr_not_equal(map_file(scratch("named")), first);
}

static void fifos_devices_and_folders_are_not_opened(void **state)
{
    (void)state;
    shell("mkfifo $T/fifo && ln -s /dev/zero $T/device");
    for (const char *const *name = (const char *[]){"fifo", "device", ".", NULL}; *name; name++) {
        map_file(scratch(*name));
        assert_int_equal(names_at(BASE)->quality, NAMES_UNREADABLE);
    }
}

static void a_32_bit_program_has_a_named_leaf_and_no_more(void **state)
{
    (void)state;
    if (system("cc -m32 -O2 -g $W/named.c -o $T/named 2> /dev/null") != 0)
        skip();
    sample_at_mark("$T/named");
    assert_int_equal(t.unwound.end, UNWIND_STUCK);
    assert_string_equal(stack_text(), "inner < middle");
}

static const char *write_file(unsigned number)
{
    char name[32];

    snprintf(name, sizeof name, "%u.so", number);

    const int fd = creat(scratch(name), 0644);

    assert_true(write_fully(fd, t.text.bytes, t.text.size));
    close(fd);
    return scratch(name);
}

static void files_that_were_never_sampled_are_let_go(void **state)
{
    (void)state;
    shell(LIBRARY " -o $T/lib.so");
    assert_true(file_read(scratch("lib.so"), 1 << 20, &t.text, NULL));
    for (unsigned i = 0; i < 1000; i++) {
        const uint64_t start = i == 1 ? 2 * BASE : BASE;

        address_space_map(t.space,
                          &(struct code_mapping){0, start, start + 0x2000, 0, write_file(i)});
    }
    shell("test $(grep -c $T /proc/%d/maps) -lt 300", getpid());
    assert_int_equal(names_at(2 * BASE + 0x1000)->quality, NAMES_DEBUG);
    map_file(scratch("0.so"));
    assert_int_equal(names_at(BASE + 0x1000)->quality, NAMES_DEBUG);
}

static void modules_hold_no_descriptors(void **state)
{
    struct rlimit old;

    (void)state;
    shell(LIBRARY " -o $T/lib.so");
    assert_true(file_read(scratch("lib.so"), 1 << 20, &t.text, NULL));
    getrlimit(RLIMIT_NOFILE, &old);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, old.rlim_max});
    for (uint32_t i = 0; i < 2000; i++) {
        assert_int_equal(module_identity(map_file(write_file(i)))->index, i);
        assert_int_equal(names_at(BASE + 0x1000)->quality, NAMES_DEBUG);
    }
    setrlimit(RLIMIT_NOFILE, &old);
}

static void corrupt_files_always_get_some_name(void **state)
{
    const uint64_t stack[64] = {BASE + 0x1100, BASE + 0x1130};
    struct buffer good = {0};
    unsigned seed = 1;

    (void)state;
    shell(LIBRARY " -o $T/lib.so");
    assert_true(file_read(scratch("lib.so"), 1 << 20, &good, NULL));
    for (int round = 0; round < 1000; round++) {
        t.text.size = 0;
        buffer_add(&t.text, good.bytes, round % 10 ? good.size : rand_r(&seed) % good.size + 1);
        for (int i = 0; i < 1 + round % 40; i++) {
            size_t at = rand_r(&seed) % t.text.size;

            while (!good.bytes[at] && at > 0 && rand_r(&seed) % 64) /* Most of it is padding. */
                at = rand_r(&seed) % t.text.size;
            t.text.bytes[at] = (char)rand_r(&seed);
        }

        forget_modules();
        map_file(write_file(0));
        for (uint64_t pc = BASE + 0x1000; pc < BASE + 0x1140; pc += 13) {
            const struct registers registers = {.value = {[REGISTER_SP] = 8, [REGISTER_PC] = pc}};

            unwind(address_space_rules(t.space), &registers,
                   &(struct stack_copy){8, (const uint8_t *)stack, sizeof stack}, &t.unwound);
            assert_in_range(names_at(pc)->count, 1, NAMES_MAX_INLINED);
            assert_true(*t.names.frames[0].function);
        }
    }
    buffer_free(&good);
}

static void a_mapping_replaces_only_what_it_overlaps(void **state)
{
    uint64_t address = 0;

    (void)state;
    shell(PROGRAM);

    struct module *file = map_file(scratch("named"));
    struct address_space *child = address_space_copy(t.space, 0);

    assert_int_equal(address_space_version(child), address_space_version(t.space));
    address_space_map(child, &(struct code_mapping){0, BASE + 0x1000, BASE + 0x2000, 0, "//anon"});
    assert_int_not_equal(address_space_version(child), address_space_version(t.space));
    assert_ptr_equal(address_space_find(t.space, BASE + 0x1000, &address), file);
    assert_ptr_not_equal(address_space_find(child, BASE + 0x1000, &address), file);
    assert_ptr_equal(address_space_find(child, BASE + 0xfff, &address), file);
    assert_ptr_equal(address_space_find(child, BASE + 0x2000, &address), file);
    assert_int_equal(address, 0x2000);
    assert_null(address_space_find(child, BASE - 1, &address));
    address_space_free(child);
}

static void start_jit(void)
{
    start_program("true");
    address_space_map(t.space, &(struct code_mapping){t.pid, 0x1000, 0x9000, 0, "//anon"});
}

static void jit_names_follow_a_growing_map_and_reused_addresses(void **state)
{
    uint64_t early_place = 0, old_place = 0;

    (void)state;
    start_jit();
    assert_false(names_at(0x1010)->named);
    assert_true(t.names.is_provisional);

    struct module *module = address_space_find(t.space, 0x1010, &early_place);

    shell("printf 'junk\\n1000 20 JS:*first /a b.js:7:2\\n1020 10 sec' > /tmp/perf-%d.map", t.pid);
    while (module_names_are_pending(module, early_place))
        address_space_version(t.space);
    assert_string_equal(names_at(0x1010)->frames[0].function, "first");
    assert_string_equal(t.names.frames[0].file, "/a b.js");
    assert_int_equal(t.names.frames[0].start_line, 7);
    assert_false(names_at(0x1020)->named);
    address_space_find(t.space, 0x1010, &old_place);

    const uint64_t version = address_space_version(t.space);
    const int64_t before_reuse = clock_now();

    assert_string_equal(names_at(0x1010)->frames[0].function, "first");
    shell("printf 'ond\\n0x1008 0x10 third\\n' >> /tmp/perf-%d.map; rm /tmp/perf-%d.map", t.pid,
          t.pid);
    assert_string_equal(names_at(0x1020)->frames[0].function, "second");
    assert_string_equal(names_at(0x1010)->frames[0].function, "third");
    assert_false(names_at(0x1030)->named);
    assert_int_not_equal(address_space_version(t.space), version);
    module_names(module, old_place, &t.names);
    assert_string_equal(t.names.frames[0].function, "first");
    module_names(module, early_place, &t.names);
    assert_string_equal(t.names.frames[0].function, "first");

    /* A sample that waited while the recorder was behind. */
    runtimes_set_moment(before_reuse);
    assert_string_equal(names_at(0x1010)->frames[0].function, "first");
    runtimes_set_moment(0);
}

static void a_map_that_is_not_the_processs_own_is_ignored(void **state)
{
    static const char *const changes[] = {"touch -d yesterday", "chown 65534"};

    (void)state;
    for (size_t i = 0; i < (getuid() ? 1 : COUNT(changes)); i++) {
        start_jit();
        shell("echo 1000 20 foreign > /tmp/perf-%d.map && %s /tmp/perf-%d.map", t.pid, changes[i],
              t.pid);
        names_at(0x1010);
        shell("rm /tmp/perf-%d.map", t.pid);
        assert_false(t.names.named);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_file_that_is_held_outlives_its_name_and_process),
        TEST(a_replaced_file_never_lends_its_names),
        TEST(a_deleted_library_is_read_from_memory),
        TEST(files_in_another_mount_namespace_are_found),
        TEST(a_file_that_contradicts_the_mapping_is_not_used),
        TEST(a_file_changed_in_place_is_given_up),
        TEST(a_file_is_one_module_until_it_changes),
        TEST(fifos_devices_and_folders_are_not_opened),
        TEST(a_32_bit_program_has_a_named_leaf_and_no_more),
        TEST(files_that_were_never_sampled_are_let_go),
        TEST(modules_hold_no_descriptors),
        TEST(corrupt_files_always_get_some_name),
        TEST(a_mapping_replaces_only_what_it_overlaps),
        TEST(jit_names_follow_a_growing_map_and_reused_addresses),
        TEST(a_map_that_is_not_the_processs_own_is_ignored),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
