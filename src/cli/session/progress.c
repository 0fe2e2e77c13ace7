/* A thread prints the line, because a single step can be the one that takes long. */
#include "cli/session/progress.h"

#include "base/clock.h"
#include "report/text/terminal.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_SHOWN_AFTER SECOND
#define REDRAWN_EVERY (200 * MILLISECOND)

static struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool is_running;
    char step[128];
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};

static void *keep_drawing(void *unused)
{
    const struct terminal terminal = terminal_of(STDERR_FILENO);
    bool is_shown = false;

    pthread_mutex_lock(&progress.lock);
    for (int64_t next = clock_now() + FIRST_SHOWN_AFTER; progress.is_running;
         next += REDRAWN_EVERY) {
        const struct timespec deadline = timespec_of(next);

        if (pthread_cond_clockwait(&progress.ended, &progress.lock, CLOCK_MONOTONIC, &deadline) ==
                0 ||
            !progress.is_running)
            continue;
        if (terminal.interactive)
            fprintf(stderr, "\rvigil: %.*s\033[K", (int)terminal.width - 8, progress.step);
        else if (!is_shown)
            fprintf(stderr, "vigil: %s\n", progress.step);
        is_shown = true;
    }
    pthread_mutex_unlock(&progress.lock);
    if (is_shown && terminal.interactive)
        fputs("\r\033[K", stderr);
    return unused;
}

void progress_begin(void)
{
    progress_show("finishing the recording");
    progress.is_running = true;
    if (pthread_create(&progress.thread, NULL, keep_drawing, NULL) != 0)
        progress.is_running = false;
}

void progress_show(const char *step)
{
    pthread_mutex_lock(&progress.lock);
    snprintf(progress.step, sizeof progress.step, "%s", step);
    pthread_mutex_unlock(&progress.lock);
}

void progress_end(void)
{
    if (!progress.is_running)
        return;
    pthread_mutex_lock(&progress.lock);
    progress.is_running = false;
    pthread_cond_signal(&progress.ended);
    pthread_mutex_unlock(&progress.lock);
    pthread_join(progress.thread, NULL);
}
