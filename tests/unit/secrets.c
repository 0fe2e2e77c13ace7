/* What is masked on a command line, and what stays. */
#include "base/text/secrets.h"

#include "base/array.h"

#include <setjmp.h>

#include <cmocka.h>

#define CHECK(wanted, ...) check(wanted, (const char *[]){__VA_ARGS__, NULL})

static void check(const char *wanted, const char *const *arguments)
{
    struct buffer out = {0};

    text_add_masked_command(&out, arguments, ' ');
    assert_string_equal(buffer_text(&out), wanted);
    buffer_free(&out);
}

static void names_are_known_however_they_are_spelt(void **state)
{
    static const char *const names[] = {
        "--password", "-passwd",  "--client-secret", "--authToken",      "--api-key",
        "--API_KEY",  "--apikey", "-Ddb.password",   "--aws.access.key", "--requirepass"};

    (void)state;
    for (size_t i = 0; i < COUNT(names); i++) {
        char *joined = xasprintf("%s=a b", names[i]);
        char *wanted = xasprintf("p %s=*** %s *** x", names[i], names[i]);

        CHECK(wanted, "p", joined, names[i], "-c d", "x");
        free(joined);
        free(wanted);
    }
    CHECK("env PGPASSWORD=*** AWS_SECRET_ACCESS_KEY=*** psql", "env", "PGPASSWORD=a b",
          "AWS_SECRET_ACCESS_KEY=c", "psql");
    CHECK("p --password --token ***", "p", "--password", "--token", "a");
    CHECK("curl -H X-Api-Key: ***", "curl", "-H", "X-Api-Key: a b");
}

static void other_arguments_stay(void **state)
{
    (void)state;
    CHECK("sort --key=2 --max-tokens 5 --token-file f", "sort", "--key=2", "--max-tokens", "5",
          "--token-file", "f");
    CHECK("grep password /etc/passwd x", "grep", "password", "/etc/passwd", "x");
    CHECK("psql --no-password db --token=", "psql", "--no-password", "db", "--token=");
    CHECK("p http://h:80/a@b me@h:x http://[::1]/@c", "p", "http://h:80/a@b", "me@h:x",
          "http://[::1]/@c");
}

static void known_programs_lose_the_passwords_after_their_letters(void **state)
{
    (void)state;
    CHECK("/bin/mysqldump -uroot -p*** db", "/bin/mysqldump", "-uroot", "-p$a b", "db");
    CHECK("mysql -p db", "mysql", "-p", "db");
    CHECK("env curl -u *** --user=*** --user-agent a", "env", "curl", "-u", "me:a", "--user=me:a",
          "--user-agent", "a");
    CHECK("sh -c redis-cli -a *** get k; mysql -p*** db", "sh", "-c",
          "redis-cli -a a get k; mysql -p'a b' db");
    CHECK("mkdir -pv curly -u a", "mkdir", "-pv", "curly", "-u", "a");
}

static void urls_lose_their_credentials(void **state)
{
    (void)state;
    CHECK("p https://***@h/x --db=pg://***@h:5/d", "p", "https://me:a@h/x",
          "--db=pg://u:a@b@h:5/d");
    CHECK("p https://***@h redis://***@h", "p", "https://ghp_a@h", "redis://:a/b@h");
    CHECK("p http://h/?access_token=***&page=2", "p", "http://h/?access_token=a&page=2");
}

static void secrets_are_found_inside_an_argument(void **state)
{
    static const char *const scripts[][2] = {
        {"TOKEN=a p --password b x; q", "TOKEN=*** p --password *** x; q"},
        {"p --token 'a b' --secret=\"c \\\" d\"e x", "p --token *** --secret=*** x"},
        {"export TOKEN=a\\ b; p", "export TOKEN=***; p"},
        {"p '--password=a b' x", "p '--password=***' x"},
        {"p \"--token\" \"a b\" x", "p \"--token\" *** x"},
        {"p \"q --token \\\"a b\\\"\" x", "p \"q --token ***\" x"},
        {"curl -H \"Authorization: Bearer a\" u", "curl -H \"Authorization: ***\" u"},
        {"p {\"password\": \"a b\", \"n\": 1}", "p {\"password\": *** \"n\": 1}"},
        {"p Server=h;Password=a;b&c;User=u", "p Server=h;Password=***;User=u"},
        {"p --token \\\n a x", "p --token \\\n *** x"},
        {"p --token 'a b", "p --token ***"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT(scripts); i++) {
        char *wanted = xasprintf("sh -c %s", scripts[i][1]);

        CHECK(wanted, "sh", "-c", scripts[i][0]);
        free(wanted);
    }
}

static void no_text_before_a_secret_uncovers_it(void **state)
{
    static const char *const pieces[] = {"a", " ", "=", ":", "://",  "@",
                                         "/", "-", ";", "&", "token"};
    uint32_t seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        struct buffer text = {0}, out = {0};

        for (int i = 0; i < 8; i++)
            buffer_add_text(&text,
                            pieces[((seed = seed * 1664525 + 1013904223) >> 16) % COUNT(pieces)]);
        buffer_add_text(&text, " x --token HIDDEN u://me:HIDDEN@h");
        text_add_masked_cmdline(&out, &text, ' ');
        assert_null(strstr(buffer_text(&out), "HIDDEN"));
        buffer_free(&text);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_known_however_they_are_spelt),
        cmocka_unit_test(other_arguments_stay),
        cmocka_unit_test(known_programs_lose_the_passwords_after_their_letters),
        cmocka_unit_test(urls_lose_their_credentials),
        cmocka_unit_test(secrets_are_found_inside_an_argument),
        cmocka_unit_test(no_text_before_a_secret_uncovers_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
