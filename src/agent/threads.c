/* Sees threads begin and end. */
#include "agent/agent.h"

#include "agent/heap/heap.h"
#include "agent/loader/real.h"
#include "agent/sampling/timer.h"
#include "agent/stack.h"
#include "base/clock.h"

#include <sys/prctl.h>

enum { LAUNCHES = 4096, THREAD_ENTRY_FRAMES = 1024 };

/* Not from malloc: a free on the new thread would give it an arena that it might never need. */
static struct launch {
    _Atomic bool taken;
    bool blocks_timer_signal;
    size_t stack_size;
    void *(*body)(void *);
    void *argument;
} launches[LAUNCHES];

static pthread_key_t end_key;
static _Atomic bool has_end_key;

static void send_thread(enum message_type type)
{
    const int64_t cpu_time = type == MESSAGE_THREAD_END ? cpu_clock_read(true) : 0;
    struct outgoing outgoing;
    struct thread_message *message =
        message_begin(type, sizeof *message, 0, DROP_IF_FULL, &outgoing);

    if (!message)
        return;
    message->cpu_time = cpu_time > 0 ? cpu_time : 0;
    message->name[0] = '\0';
    SYSTEM_CALL(GET_NAME, PR_GET_NAME, message->name);
    message_finish(&outgoing);
}

/* Asks to be called again, so that it runs after the program's own destructors. */
static void thread_ends(void *round)
{
    KEEP_ERRNO();

    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
        REAL(pthread_setspecific)(end_key, (char *)round + 1);
        return;
    }
    timer_end_thread();
    heap_report(false);
    send_thread(MESSAGE_THREAD_END);
    this_thread.ended = true;
    heap_release_slot();
    stack_shadow_release();
}

void threads_initialize(void)
{
    if (!has_end_key)
        has_end_key = REAL(pthread_key_create)(&end_key, thread_ends) == 0;
}

void thread_watch_end(void)
{
    if (has_end_key && !REAL(pthread_getspecific)(end_key))
        REAL(pthread_setspecific)(end_key, (void *)1);
}

__attribute__((noinline)) static void thread_begins(bool blocks_timer_signal, size_t stack_size)
{
    const uintptr_t above_entry = (uintptr_t)__builtin_frame_address(0) + THREAD_ENTRY_FRAMES;
    const uintptr_t descriptor = machine_thread_descriptor(agent.capabilities);
    KEEP_ERRNO();

    /* Thread-local storage lies between the two, and can be large. */
    this_thread.stack_top = above_entry < descriptor ? above_entry : descriptor;
    thread_watch_end();
    send_thread(MESSAGE_THREAD_BEGIN);
    timer_begin_thread(blocks_timer_signal, stack_size);
}

/* It ends in a jump, and so leaves no frame on the program's stack. */
static void *launch_thread(void *context)
{
    struct launch *launch = context;
    void *(*body)(void *) = launch->body;
    void *argument = launch->argument;
    const bool blocks_timer_signal = launch->blocks_timer_signal;
    const size_t stack_size = launch->stack_size;

    launch->argument = NULL; /* or a scan for lost memory would find it here */
    atomic_store(&launch->taken, false);
    thread_begins(blocks_timer_signal, stack_size);
    return body(argument);
}

/* NULL if the thread is to start as it is. */
static struct launch *prepare_launch(void *(*body)(void *), void *argument,
                                     const pthread_attr_t *attributes)
{
    sigset_t own_mask;

    KEEP_ERRNO();

    for (size_t i = 0; i < LAUNCHES && (agent_link() || timer_signal_is_hidden()); i++) {
        struct launch *launch = &launches[i];

        if (!atomic_load(&launch->taken) && !atomic_exchange(&launch->taken, true)) {
            launch->body = body;
            launch->argument = argument;
            launch->blocks_timer_signal =
                timer_signal_seems_blocked() &&
                !(attributes && real.pthread_attr_getsigmask_np &&
                  real.pthread_attr_getsigmask_np(attributes, &own_mask) == 0);
            launch->stack_size = SIZE_MAX;
            if (attributes)
                REAL(pthread_attr_getstacksize)(attributes, &launch->stack_size);
            threads_initialize(); /* libpthread may have been loaded only now. */
            return launch;
        }
    }
    return NULL;
}

static int finish_launch(struct launch *launch, int error)
{
    if (error)
        atomic_store(&launch->taken, false);
    return error;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *argument)
{
    struct launch *launch = prepare_launch(body, argument, attributes);

    if (!launch)
        return REAL(pthread_create)(thread, attributes, body, argument);
    return finish_launch(launch, REAL(pthread_create)(thread, attributes, launch_thread, launch));
}

/* libc's does not go through pthread_create. The body's result passes in the same register. */
EXPORT int thrd_create(thrd_t *thread, thrd_start_t body, void *argument)
{
    struct launch *launch = prepare_launch((void *(*)(void *))(uintptr_t)body, argument, NULL);

    if (!launch)
        return REAL(thrd_create)(thread, body, argument);
    return finish_launch(launch,
                         REAL(thrd_create)(thread, (thrd_start_t)(uintptr_t)launch_thread, launch));
}
