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

    if (known == MAX_WARNINGS || intern_text(&capture->warned, topic) < known)
        return;

    char *text = FORMATTED(format);

    capture_add(capture, (struct record){RECORD_WARNING, clock_now(), .warning = {code, text}});
    free(text);
}
