/* waits MODE [COUNT]: threads that wait in known ways. Each timed thread ends by printing its tid,
 * its lifetime and its CPU time, in nanoseconds. */
#define _GNU_SOURCE
#include "burn.h"

#include <fcntl.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static int count, pipes[2][2];

static void report(int64_t born)
{
    dprintf(STDOUT_FILENO, "%d %lld %lld\n", gettid(),
            (long long)(clock_ns(CLOCK_MONOTONIC) - born),
            (long long)clock_ns(CLOCK_THREAD_CPUTIME_ID));
}

static void use_one_cpu(void)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(sched_getcpu(), &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}

static int64_t births[4];

static void run_threads(void *(*body)(void *), size_t threads)
{
    pthread_t all[COUNT(births)];

    for (size_t i = 0; i < threads; i++) {
        births[i] = clock_ns(CLOCK_MONOTONIC);
        all[i] = start_thread(body, (void *)i, 0);
    }
    join_threads(all, threads);
}

static NAMED void *volley(void *side)
{
    const int in = pipes[(size_t)side][0], out = pipes[!side][1];
    char more = 1;

    CHECK(side || write(out, &more, 1) == 1);
    while (more) {
        CHECK(read(in, &more, 1) == 1);
        more = (char)(more && clock_ns(CLOCK_MONOTONIC) - births[0] < 1500 * MS);
        CHECK(write(out, &more, 1) == 1);
    }
    report(births[(size_t)side]);
    return NULL;
}

/* Two threads hand a byte back and forth as fast as they can. */
static void mode_volley(void)
{
    CHECK(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
    run_threads(volley, 2);
}

static NAMED void *compete(void *index)
{
    burn(300 * MS);
    report(births[(size_t)index]);
    return NULL;
}

/* Four threads want one CPU, and never block. */
static void mode_compete(void)
{
    use_one_cpu();
    run_threads(compete, 4);
}

static NAMED void *hog(void *unused)
{
    burn(800 * MS);
    exit(0);
    return unused;
}

static NAMED void before_yielding(void)
{
    burn(50 * MS);
    KEEP_FRAME();
}

/* The main thread works alone, and then leaves its CPU to another for 800 ms without blocking. */
static void mode_yield(void)
{
    use_one_cpu();
    before_yielding();
    start_thread(hog, NULL, 1 << 16);
    for (;;)
        sched_yield();
}

static NAMED void *idle(void *unused)
{
    pause();
    return unused;
}

static NAMED void main_sleep(int ms)
{
    usleep((useconds_t)ms * 1000);
    KEEP_FRAME();
}

/* COUNT threads sleep throughout, for one second or as many as a third argument says. */
static int seconds = 1;

static void mode_pool(void)
{
    for (int i = 0; i < count; i++)
        start_thread(idle, NULL, 1 << 16);
    main_sleep(seconds * 1000);
}

/* The same, while the main thread works for a tenth of its time. */
static void mode_serving_pool(void)
{
    for (int i = 0; i < count; i++)
        start_thread(idle, NULL, 1 << 16);
    for (int i = 0; i < 100 * seconds; i++) {
        burn(MS);
        main_sleep(9);
    }
}

static NAMED void read_late_byte(int in, int out)
{
    char byte;

    if (fork() == 0) {
        usleep(200000);
        _exit(write(out, "\n", 1) != 1);
    }
    CHECK(read(in, &byte, 1) == 1 && wait(NULL) > 0);
}

static NAMED void wait_for_child(void)
{
    if (fork() == 0)
        _exit(usleep(200000));
    CHECK(wait(NULL) > 0);
}

static NAMED void be_stopped(void)
{
    const pid_t parent = getpid();

    if (fork() == 0) {
        kill(parent, SIGSTOP);
        usleep(200000);
        _exit(kill(parent, SIGCONT));
    }
    CHECK(wait(NULL) > 0);
}

/* 200 ms each on a pipe, a socket, a terminal and a child, and 200 ms stopped. */
static void mode_kinds(void)
{
    int ends[2];

    CHECK(pipe(ends) == 0);
    read_late_byte(ends[0], ends[1]);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    read_late_byte(ends[0], ends[1]);
    CHECK(openpty(&ends[1], &ends[0], NULL, NULL, NULL) == 0);
    read_late_byte(ends[0], ends[1]);
    wait_for_child();
    be_stopped();
}

static void mode_secretive(void)
{
    births[0] = clock_ns(CLOCK_MONOTONIC);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    main_sleep(300);
    compete(NULL);
    KEEP_FRAME();
}

static void leave_cpu(cpu_set_t *allowed)
{
    if (CPU_COUNT(allowed) > 1)
        CPU_CLR(sched_getcpu(), allowed);
    CHECK(sched_setaffinity(0, sizeof *allowed, allowed) == 0);
}

/* Stops its parent, the recorder, for the length of a sleep and some work. With a COUNT, it never
 * returns to the CPU that it worked on. */
static void mode_outrun(void)
{
    const int64_t born = clock_ns(CLOCK_MONOTONIC);
    cpu_set_t allowed;

    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    use_one_cpu();
    main_sleep(300);
    CHECK(kill(getppid(), SIGSTOP) == 0);
    main_sleep(300);
    burn(600 * MS);
    if (count)
        leave_cpu(&allowed);
    CHECK(kill(getppid(), SIGCONT) == 0);
    main_sleep(300);
    report(born);
}

static NAMED void short_sleep(void)
{
    usleep(20000);
    KEEP_FRAME();
}

/* After a long calm, a first sleep and then ten short ones. */
static void mode_calm(void)
{
    burn(2200 * MS);
    main_sleep(100);
    for (int i = 0; i < 10; i++) {
        burn(30 * MS);
        short_sleep();
    }
}

static NAMED void second_sleep(void)
{
    usleep(300000);
    KEEP_FRAME();
}

static NAMED void *sleep_twice(void *number)
{
    main_sleep(300 + 20 * (int)(size_t)number);
    second_sleep();
    return idle(NULL);
}

/* Ten sleepers each move once, while the main thread never rests for long. */
static void mode_beside(void)
{
    for (size_t i = 0; i < 10; i++)
        start_thread(sleep_twice, (void *)i, 0);
    for (int i = 0; i < 400; i++)
        usleep(3000);
}

static const struct mode modes[] = {
    {"volley", mode_volley}, {"compete", mode_compete},
    {"pool", mode_pool},     {"serving_pool", mode_serving_pool},
    {"kinds", mode_kinds},   {"secretive", mode_secretive},
    {"outrun", mode_outrun}, {"yield", mode_yield},
    {"calm", mode_calm},     {"beside", mode_beside},
};

int main(int argc, char **argv)
{
    count = argc > 2 ? atoi(argv[2]) : 0;
    seconds = argc > 3 ? atoi(argv[3]) : seconds;
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
