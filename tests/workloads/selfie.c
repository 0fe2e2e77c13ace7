/* selfie MODE DIR [OPTIONS]: the library's calls. Prints "ok" if they kept their contracts. */
#define _GNU_SOURCE
#include "burn.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <vigil.h>

static const char *folder, *options;
static volatile sig_atomic_t child_signals;
static atomic_bool may_work;

static NAMED void work(int64_t ns)
{
    burn(ns);
}

static NAMED void unseen(void)
{
    burn(50 * MS);
}

static NAMED void allocate(size_t count)
{
    while (count-- > 0) {
        void *volatile block = malloc(100);

        free(block);
    }
}

static void count_child_signal(int number)
{
    (void)number;
    child_signals++;
}

static int count_entries(const char *path)
{
    struct dirent **entries;

    return scandir(path, &entries, NULL, NULL);
}

static void mode_unobtrusive(void)
{
    const int descriptors = count_entries("/proc/self/fd"),
              threads = count_entries("/proc/self/task");

    signal(SIGCHLD, count_child_signal);
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    unseen();
    errno = EDOM;
    CHECK(vigil_stop() == 0 && vigil_start(folder, options) == 0 && errno == EDOM);
    CHECK(count_entries("/proc/self/fd") == descriptors &&
          count_entries("/proc/self/task") == threads);
    work(300 * MS);
    CHECK(vigil_stop() == 0 && vigil_stop() == 0);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD && child_signals == 0);
    unseen();
}

static void *work_when_told(void *unused)
{
    allocate(10);
    while (!may_work)
        usleep(1000);
    work(300 * MS);
    hold_memory();
    return unused;
}

static void mode_earlier_thread(void)
{
    const pthread_t thread = start_thread(work_when_told, NULL, 0);

    usleep(20000);
    CHECK(vigil_start(folder, options) == 0);
    may_work = 1;
    join_threads(&thread, 1);
}

static void *work_then_wait_for_signals(void *unused)
{
    sigset_t all;

    sigfillset(&all);
    while (!may_work)
        usleep(1000);
    work(50 * MS);
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0);
    return unused;
}

static void mode_signal_thread(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);

    const pthread_t thread = start_thread(work_then_wait_for_signals, NULL, 0);

    CHECK(vigil_start(folder, options) == 0);
    may_work = 1;
    join_threads(&thread, 1);
}

static void *stop_and_look(void *unused)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/summary.json", folder);
    CHECK(vigil_stop() == 0 && access(path, R_OK) == 0);
    return unused;
}

static void mode_stop_together(void)
{
    pthread_t threads[4];

    CHECK(vigil_start(folder, options) == 0);
    work(300 * MS);
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(stop_and_look, NULL, 0);
    join_threads(threads, COUNT(threads));
}

/* The last of three recordings has 300 ms and 3,000 blocks, the one before 200 and 2,000. */
static bool is_recording_let_go(void)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/recording", folder);

    const int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && close(fd) == 0;
}

static void mode_repeat(void)
{
    for (int round = 1; round <= 3; round++) {
        CHECK(vigil_start(folder, options) == 0);
        vigil_phase("round");
        allocate((size_t)round * 1000);
        work(MS * 100 * round);
        CHECK(vigil_stop() == 0 && is_recording_let_go());
        allocate(500);
        unseen();
    }
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* The first recording has timers. The second begins after a thread, and so has perf. */
static void mode_change_engine(void)
{
    CHECK(vigil_start(folder, options) == 0);

    const pthread_t thread = start_thread(do_nothing, NULL, 0);

    CHECK(pthread_join(thread, NULL) == 0 && vigil_stop() == 0);
    CHECK(vigil_start(folder, options) == 0);
    work(200 * MS);
    CHECK(vigil_stop() == 0);
}

static void mode_twice(void)
{
    CHECK(vigil_start(folder, options) == 0);
    CHECK(vigil_start(folder, options) == -EALREADY);
}

static void mode_failure(void)
{
    printf("%s\n", strerrorname_np(-vigil_start(folder, options)));
    vigil_phase("nowhere");
    CHECK(vigil_stop() == 0);
}

static void mode_children(void)
{
    CHECK(vigil_start(folder, options) == 0);
    if (fork() == 0) {
        work(150 * MS);
        exit(0);
    }
    if (fork() == 0)
        execl("/proc/self/exe", "selfie", "plain", "", (char *)NULL);
    while (wait(NULL) > 0)
        continue;
}

/* The child is slow to reach the agent's own handler, as on a busy machine. */
static void dawdle(void)
{
    usleep(60000);
}

static void mode_daemon(void)
{
    CHECK(pthread_atfork(NULL, NULL, dawdle) == 0);
    CHECK(vigil_start(folder, options) == 0);
    vigil_phase("only");
    hold_memory();
    CHECK(daemon(1, 1) == 0);
    work(300 * MS);
}

/* Unlike daemon(), it runs the parent's destructors. */
static void mode_daemon_by_exit(void)
{
    const pid_t parent = getpid();

    CHECK(vigil_start(folder, options) == 0);
    vigil_phase("only");
    hold_memory();
    if (fork() != 0)
        exit(0);
    /* With --wait or without, the parent must be able to end first. */
    while (getppid() == parent)
        usleep(1000);
    work(300 * MS);
}

static void mode_plain(void)
{
    hold_memory();
    work(150 * MS);
}

static void *serve_tenant(void *tenant)
{
    vigil_label("tenant", tenant);
    vigil_label("pid", "not mine");
    work(200 * MS);
    vigil_label("tenant", NULL);
    unseen();
    return NULL;
}

static void mode_labels(void)
{
    pthread_t threads[2];

    CHECK(vigil_start(folder, options) == 0);
    vigil_label("job", "hold");
    hold_memory();
    usleep(200000);
    threads[0] = start_thread(serve_tenant, "a<b", 0);
    threads[1] = start_thread(serve_tenant, "c", 0);
    join_threads(threads, COUNT(threads));
}

static void *allocate_in_thread(void *unused)
{
    allocate(700);
    work(100 * MS);
    return unused;
}

static void mode_phase_names(void)
{
    const char *const names[] = {"  foo  bar ", "../up", "\xc3\xa9t\xc3\xa9", "bad\xff\n\033[31m",
                                 "foo bar"};

    CHECK(vigil_start(folder, options) == 0);
    for (size_t i = 0; i < COUNT(names); i++) {
        vigil_phase(names[i]);
        allocate(i + 1);
        work(100 * MS);
    }
    vigil_phase(NULL);
    unseen();
    usleep(50000);
    vigil_phase("threaded");

    const pthread_t thread = start_thread(allocate_in_thread, NULL, 0);

    join_threads(&thread, 1);
}

static void mode_many_phases(void)
{
    char name[32];

    CHECK(vigil_start(folder, options) == 0);
    for (int i = 0; i < 100000; i++) {
        snprintf(name, sizeof name, "step %d", i % 10000);
        vigil_phase(name);
        allocate(1);
    }
}

static const struct mode modes[] = {
    {"unobtrusive", mode_unobtrusive},
    {"earlier_thread", mode_earlier_thread},
    {"stop_together", mode_stop_together},
    {"repeat", mode_repeat},
    {"twice", mode_twice},
    {"change_engine", mode_change_engine},
    {"failure", mode_failure},
    {"children", mode_children},
    {"daemon", mode_daemon},
    {"daemon_by_exit", mode_daemon_by_exit},
    {"signal_thread", mode_signal_thread},
    {"plain", mode_plain},
    {"labels", mode_labels},
    {"phase_names", mode_phase_names},
    {"many_phases", mode_many_phases},
};

int main(int argc, char **argv)
{
    const struct mode *mode = pick_mode(argc, argv, modes, COUNT(modes));

    folder = argc > 2 ? argv[2] : NULL;
    options = argc > 3 ? argv[3] : NULL;
    mode->run();
    puts("ok");
    return 0;
}
