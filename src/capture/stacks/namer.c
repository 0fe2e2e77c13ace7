#include "capture/stacks/namer.h"

#include "symbols/names.h"
#include "symbols/variables.h"

#include <pthread.h>

_Static_assert((int)NAMES_UNREADABLE == MODULE_UNREADABLE &&
                   (int)NAMES_DEBUG == MODULE_HAS_DEBUG_DATA,
               "a quality is recorded as it is");

struct request {
    struct frame_record frame;
    struct module *module;
};

/* Followed by `count` of (line, start line, name, system name, file, home), and the problem. */
struct answer {
    struct request request;
    size_t count;
    enum name_quality quality;
    bool is_provisional;
};

struct namer {
    struct capture *capture;
    struct intern_table functions, lines;
    ARRAY(struct module_record) modules; /* by the module's index */
    struct buffer key;
    ARRAY(struct request) provisional;

    pthread_t thread;
    bool has_thread, has_news;
    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t has_work, is_idle;
    ARRAY(struct request) requests;
    size_t next_request, unanswered;
    struct buffer answers;
    bool closing;
};

static void add_string(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text ? text : "", text ? strlen(text) + 1 : 1);
}

static const char *next_string(struct cursor *in)
{
    return cursor_bytes(in, strlen((const char *)in->at) + 1);
}

static void answer_next(struct namer *namer)
{
    struct answer answer = {namer->requests.items[namer->next_request++]};
    struct names names;
    struct arena strings = {0};

    if (namer->next_request == namer->requests.count)
        namer->next_request = namer->requests.count = 0;
    pthread_mutex_unlock(&namer->lock);
    if (!module_variable_names(answer.request.module, (uint64_t)answer.request.frame.address,
                               &strings, &names))
        module_names(answer.request.module, (uint64_t)answer.request.frame.address, &names);
    pthread_mutex_lock(&namer->lock);
    answer.request.frame.named = names.named;
    answer.count = names.count;
    answer.quality = names.quality;
    answer.is_provisional = names.is_provisional;
    buffer_add(&namer->answers, &answer, sizeof answer);
    for (size_t i = names.count; i-- > 0;) {
        buffer_add_varint(&namer->answers, names.frames[i].line);
        buffer_add_varint(&namer->answers, names.frames[i].start_line);
        add_string(&namer->answers, names.frames[i].function);
        add_string(&namer->answers, names.frames[i].system_name);
        add_string(&namer->answers, names.frames[i].file);
        add_string(&namer->answers, names.frames[i].home);
    }
    add_string(&namer->answers, names.problem);
    arena_free(&strings);
    if (--namer->unanswered == 0)
        pthread_cond_signal(&namer->is_idle);
}

static void *work(void *context)
{
    struct namer *namer = context;

    pthread_setname_np(pthread_self(), "vigil-namer");
    pthread_mutex_lock(&namer->lock);
    while (!namer->closing)
        if (namer->requests.count)
            answer_next(namer);
        else
            pthread_cond_wait(&namer->has_work, &namer->lock);
    pthread_mutex_unlock(&namer->lock);
    return NULL;
}

struct namer *namer_new(struct capture *capture)
{
    struct namer *namer = NEW(struct namer);

    namer->capture = capture;
    pthread_mutex_init(&namer->lock, NULL);
    pthread_cond_init(&namer->has_work, NULL);
    pthread_cond_init(&namer->is_idle, NULL);
    return namer;
}

void namer_free(struct namer *namer)
{
    pthread_mutex_lock(&namer->lock);
    namer->closing = true;
    pthread_cond_signal(&namer->has_work);
    pthread_mutex_unlock(&namer->lock);
    if (namer->has_thread)
        pthread_join(namer->thread, NULL);
    intern_free(&namer->functions);
    intern_free(&namer->lines);
    ARRAY_FREE(namer->modules);
    ARRAY_FREE(namer->requests);
    ARRAY_FREE(namer->provisional);
    buffer_free(&namer->key);
    buffer_free(&namer->answers);
    free(namer);
}

/* Defines the record unless an equal one is defined. Its id is its place in `table`. */
static int64_t define_once(struct namer *namer, struct intern_table *table, struct record *record)
{
    const size_t known = table->entries.count;
    int64_t clock = 0;

    namer->key.size = 0;
    record_encode(record, &clock, &namer->key);
    record->id = intern(table, namer->key.bytes, namer->key.size) + 1;
    if ((size_t)record->id > known)
        writer_define(namer->capture->writer, record);
    return record->id;
}

uint32_t namer_add_function(struct namer *namer, struct function_record function)
{
    return (uint32_t)define_once(namer, &namer->functions,
                                 &(struct record){RECORD_FUNCTION, .function = function});
}

static int64_t define_line(struct namer *namer, uint32_t function, int64_t line, int64_t outer)
{
    return define_once(namer, &namer->lines,
                       &(struct record){RECORD_LINE, .line = {0, function, line, outer}});
}

static int64_t define_module(struct namer *namer, const struct module *module, int64_t quality)
{
    const struct module_identity *identity = module_identity(module);
    struct module_record *known = ARRAY_AT(namer->modules, identity->index);

    if (known->id && known->quality >= quality)
        return known->id;
    *known = (struct module_record){
        known->id, (int64_t)identity->start, (int64_t)identity->end, (int64_t)identity->offset,
        quality,   identity->path,           identity->build_id};
    known->id =
        writer_define(namer->capture->writer, &(struct record){RECORD_MODULE, .module = *known});
    return known->id;
}

static void ask(struct namer *namer, struct request request)
{
    pthread_mutex_lock(&namer->lock);
    ARRAY_PUSH(namer->requests, request);
    namer->unanswered++;
    pthread_mutex_unlock(&namer->lock);
    namer->has_news = true;
}

/* Returns how many it has asked for. */
static size_t ask_again(struct namer *namer)
{
    const size_t count = namer->provisional.count;

    namer->provisional.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct request request = namer->provisional.items[i];

        if (module_names_are_pending(request.module, (uint64_t)request.frame.address))
            namer->provisional.items[namer->provisional.count++] = request;
        else
            ask(namer, request);
    }
    return count - namer->provisional.count;
}

int64_t namer_add_frame(struct namer *namer, struct module *module, uint64_t elf_address)
{
    struct record frame = {RECORD_FRAME, .frame = {.module = define_module(namer, module, 0),
                                                   .address = (int64_t)elf_address}};

    writer_define(namer->capture->writer, &frame);
    ask(namer, (struct request){frame.frame, module});
    return frame.id;
}

bool namer_wake(struct namer *namer)
{
    if (!namer->has_news)
        return false;
    namer->has_news = false;
    namer->has_thread = namer->has_thread || pthread_create(&namer->thread, NULL, work, namer) == 0;
    pthread_cond_signal(&namer->has_work);
    return true;
}

int64_t namer_add_source_frame(struct namer *namer, uint32_t function, uint32_t line)
{
    const struct frame_record frame = {.line = define_line(namer, function, line, 0),
                                       .named = true};

    return writer_define(namer->capture->writer, &(struct record){RECORD_FRAME, .frame = frame});
}

static void record_answer(struct namer *namer, struct cursor *in)
{
    struct answer answer;

    memcpy(&answer, cursor_bytes(in, sizeof answer), sizeof answer);

    struct record frame = {RECORD_FRAME, .frame = answer.request.frame};

    for (size_t i = 0; i < answer.count; i++) {
        const int64_t line = (int64_t)cursor_varint(in);
        struct function_record function = {.start_line = (int64_t)cursor_varint(in)};

        function.name = next_string(in);
        function.system_name = next_string(in);
        function.file = next_string(in);
        function.home = next_string(in);
        frame.frame.line =
            define_line(namer, namer_add_function(namer, function), line, frame.frame.line);
    }
    define_module(namer, answer.request.module, answer.quality);
    writer_define(namer->capture->writer, &frame);
    if (answer.is_provisional)
        ARRAY_PUSH(namer->provisional, answer.request);

    const char *problem = next_string(in);

    if (*problem)
        capture_warn(namer->capture, problem, "%s", problem);
}

size_t namer_collect(struct namer *namer, int64_t patience)
{
    const struct timespec deadline = timespec_of(clock_now() + patience);

    namer_wake(namer);
    pthread_mutex_lock(&namer->lock);
    while (patience && !namer->has_thread && namer->requests.count)
        answer_next(namer);
    if (patience && namer->unanswered)
        pthread_cond_clockwait(&namer->is_idle, &namer->lock, CLOCK_MONOTONIC, &deadline);

    struct buffer answers = namer->answers;
    const size_t unanswered = namer->unanswered;

    namer->answers = (struct buffer){0};
    pthread_mutex_unlock(&namer->lock);
    for (struct cursor in = cursor_over(answers.bytes, answers.size); cursor_left(&in);)
        record_answer(namer, &in);
    buffer_free(&answers);
    return unanswered + ask_again(namer);
}

void namer_give_up(struct namer *namer)
{
    pthread_mutex_lock(&namer->lock);
    namer->unanswered -= namer->requests.count - namer->next_request;
    namer->next_request = namer->requests.count = 0;
    pthread_mutex_unlock(&namer->lock);
}
