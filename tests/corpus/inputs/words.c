/* words FILE LINES: two threads count the words of FILE's first lines in one table. */
#define _GNU_SOURCE
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *input;
static long lines_left, distinct, total;
static void *known;

static int compare(const void *one, const void *other)
{
    return strcmp(one, other);
}

static void add_word(const char *word)
{
    char *copy = strdup(word);

    if (*(char **)tsearch(copy, &known, compare) == copy)
        distinct++;
    else
        free(copy);
    total++;
}

static int add_line(void)
{
    char line[256], *rest = NULL;

    if (lines_left <= 0 || !fgets(line, sizeof line, input))
        return 0;
    lines_left--;
    for (char *word = strtok_r(line, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
        add_word(word);
    return 1;
}

static __attribute__((noinline)) void *count_words(void *unused)
{
    for (int has_more = 1; has_more;) {
        pthread_mutex_lock(&lock);
        for (int i = 0; i < 100 && has_more; i++)
            has_more = add_line();
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t helper;

    if (argc != 3 || !(input = fopen(argv[1], "r")))
        return 2;
    lines_left = strtol(argv[2], NULL, 10);
    if (pthread_create(&helper, NULL, count_words, NULL) != 0)
        return 1;
    count_words(NULL);
    pthread_join(helper, NULL);
    printf("%ld words, %ld distinct\n", total, distinct);
    tdestroy(known, free);
    return fclose(input);
}
