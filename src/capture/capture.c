#include "capture/capture.h"

enum { MAX_WARNINGS = 200 };

void capture_add(struct capture *capture, struct record record)
{
    record.time = MAX(record.time - capture->origin, 0);
    writer_add(capture->writer, &record);
}

void capture_warn_as(struct capture *capture, enum warning_code code, const char *topic,
                     const char *format, ...)
{
    const size_t known = capture->warned.entries.count;
    struct buffer text = {0};
    va_list args;

    if (known == MAX_WARNINGS || intern_text(&capture->warned, topic) < known)
        return;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    capture_add(capture, (struct record){RECORD_WARNING, clock_now(),
                                         .warning = {code, buffer_text(&text)}});
    buffer_free(&text);
}
