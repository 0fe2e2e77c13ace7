/* A program that profiles itself, phase by phase.
 *
 *     cc -O2 -g -Iinclude examples/phased.c -Lbuild/lib -Wl,-rpath,$PWD/build/lib -lvigil -o phased
 *     ./phased -cpuprof -memprof
 *     cat vigil-out/latest/phases.txt */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vigil.h>

enum { WORDS = 1000000, WORD_SIZE = 12 };

static char *words[WORDS];

static void make_words(void)
{
    for (size_t i = 0; i < WORDS; i++) {
        if (!(words[i] = malloc(WORD_SIZE)))
            abort();
        snprintf(words[i], WORD_SIZE, "%x", (unsigned)(i * 2654435761U % 700001));
    }
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static size_t count_distinct(void)
{
    size_t distinct = 1;

    for (size_t i = 1; i < WORDS; i++)
        distinct += strcmp(words[i - 1], words[i]) != 0;
    return distinct;
}

int main(int argc, char **argv)
{
    vigil_flags(&argc, argv, NULL);

    vigil_phase("make words");
    make_words();

    vigil_phase("sort");
    qsort(words, WORDS, sizeof words[0], compare_words);

    vigil_phase("count");
    printf("%zu distinct words\n", count_distinct());
    return 0;
}
