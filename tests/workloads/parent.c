/* A first thread that `leaves` while another sleeps, or that `forks` a busy child and waits. */
#include "burn.h"

static void *sleep_on(void *unused)
{
    usleep(700000);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc > 1 && strcmp(argv[1], "leaves") == 0) {
        pthread_create(&thread, NULL, sleep_on, NULL);
        pthread_exit(NULL);
    }
    if (fork() == 0) {
        burn(60000 * MS);
        return 0;
    }
    puts("ready");
    fflush(stdout);
    return pause();
}
