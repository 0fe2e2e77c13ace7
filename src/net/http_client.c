#include "net/http_client.h"

#include "base/array.h"
#include "base/clock.h"
#include "net/optional.h"

#if __has_include(<curl/curl.h>)
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo

enum {
    SECONDS_TO_CONNECT = 5,
    SECONDS_IN_ALL = 20,
    LARGEST_ANSWER = 1 << 20,
    SECONDS_A_DAY = 86400
};

#define FUNCTIONS(X)      \
    X(curl_easy_init)     \
    X(curl_easy_setopt)   \
    X(curl_easy_perform)  \
    X(curl_easy_getinfo)  \
    X(curl_easy_strerror) \
    X(curl_easy_cleanup)  \
    X(curl_slist_append)  \
    X(curl_slist_free_all)

static struct {
    FUNCTIONS(OPTIONAL_POINTER)
} library;

struct http_client {
    CURL *curl;
    struct curl_slist *headers;
    const _Atomic int64_t *deadline;
    struct buffer answer;
    char complaint[CURL_ERROR_SIZE];
};

#define SET(option, value) library.curl_easy_setopt(client->curl, CURLOPT_##option, value)

static size_t take_answer(const char *bytes, size_t one, size_t size, void *context)
{
    struct http_client *client = context;

    buffer_add(&client->answer, bytes, one * size);
    return client->answer.size > LARGEST_ANSWER ? 0 : size;
}

static int is_too_late(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    const struct http_client *client = context;

    (void)a, (void)b, (void)c, (void)d;
    return clock_now() > *client->deadline;
}

static void configure(struct http_client *client, const struct http_settings *settings)
{
    client->headers = library.curl_slist_append(NULL, "Content-Type: application/octet-stream");
    library.curl_slist_append(client->headers, "Expect:");
    for (size_t i = 0; i < COUNT(settings->headers); i++)
        if (settings->headers[i])
            library.curl_slist_append(client->headers, settings->headers[i]);
    SET(HTTPHEADER, client->headers);
    SET(USERAGENT, "vigil/" VIGIL_VERSION);
    SET(NOSIGNAL, 1L);
    SET(SSL_VERIFYPEER, 1L);
    SET(SSL_VERIFYHOST, 2L);
    SET(CONNECTTIMEOUT, (long)SECONDS_TO_CONNECT);
    SET(TIMEOUT, (long)SECONDS_IN_ALL);
    SET(ERRORBUFFER, client->complaint);
    SET(WRITEFUNCTION, take_answer);
    SET(WRITEDATA, client);
    SET(NOPROGRESS, 0L);
    SET(XFERINFOFUNCTION, is_too_late);
    SET(XFERINFODATA, client);
    if (settings->user || settings->password) {
        SET(USERNAME, settings->user ? settings->user : "");
        SET(PASSWORD, settings->password ? settings->password : "");
    }
    if (settings->authorities) {
        SET(CAINFO, settings->authorities);
        SET(CAPATH, (char *)NULL);
    }
    if (settings->avoids_proxy)
        SET(NOPROXY, "*");
}

struct http_client *http_client_new(const struct http_settings *settings, struct error *error)
{
#define ENTRY(name) OPTIONAL_ENTRY(library, name)
    static const struct optional_function functions[] = {FUNCTIONS(ENTRY){0}};
    static const struct optional_library wanted = {
        "--push", "libcurl4", {"libcurl.so.4", "libcurl-gnutls.so.4"}, functions};

    if (!optional_load(&wanted, error))
        return NULL;

    struct http_client *client = NEW(struct http_client);

    client->deadline = settings->deadline;
    if (!(client->curl = library.curl_easy_init())) {
        error_set(error, "--push cannot set up libcurl");
        free(client);
        return NULL;
    }
    configure(client, settings);
    return client;
}

void http_client_free(struct http_client *client)
{
    library.curl_easy_cleanup(client->curl);
    library.curl_slist_free_all(client->headers);
    buffer_free(&client->answer);
    free(client);
}

void http_post(struct http_client *client, const char *url, const struct buffer *body,
               struct http_result *result)
{
    curl_off_t retry_after = 0;

    *result = (struct http_result){0};
    client->answer.size = 0;
    *client->complaint = '\0';
    SET(URL, url);
    SET(POSTFIELDSIZE, (long)body->size);
    SET(POSTFIELDS, body->bytes);

    const CURLcode code = library.curl_easy_perform(client->curl);

    library.curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &result->status);
    library.curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &retry_after);
    result->retry_after = MIN(MAX(retry_after, 0), SECONDS_A_DAY) * SECOND;
    result->is_untrusted =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;

    const char *text = result->status       ? buffer_text(&client->answer)
                       : *client->complaint ? client->complaint
                                            : library.curl_easy_strerror(code);

    snprintf(result->text, sizeof result->text, "%.*s", (int)strcspn(text, "\r\n"), text);
}

#else
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct http_client *http_client_new(const struct http_settings *settings, struct error *error)
{
    error_set(error, "--push needs a Vigil that was built with libcurl's headers; install them (on "
                     "Debian: apt install libcurl4-openssl-dev) and build again");
    return NULL;
}

void http_client_free(struct http_client *client)
{
}

void http_post(struct http_client *client, const char *url, const struct buffer *body,
               struct http_result *result)
{
}
#endif
