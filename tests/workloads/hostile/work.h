/* The work that every mode does. */
#ifndef HOSTILE_WORK_H
#define HOSTILE_WORK_H

#include "../burn.h"

#ifndef WORK_MS
#define WORK_MS 500
#endif
#define TOTAL (WORK_MS * MS)

static NAMED void work(int64_t ns)
{
    burn(ns);
}

/* Thread body: works for 1/`shares` of the total. */
static void *work_share(void *shares)
{
    work(TOTAL / (intptr_t)shares);
    return NULL;
}

static void hold_and_work(void)
{
    hold_memory();
    work(TOTAL);
    KEEP_FRAME();
}

static NAMED void churn_memory(size_t size)
{
    void *volatile block = malloc(size);

    CHECK(block != NULL);
    free(block);
}

static void unsupported(const char *what)
{
    printf("skip: %s: %s\n", what, strerror(errno));
    exit(77);
}

#endif
