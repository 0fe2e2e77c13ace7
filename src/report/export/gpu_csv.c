/* gpuprofile.csv. Its first columns have the names and units of CUDA's old command-line profiler.
 */
#include "report/gpu_report.h"

#include "base/file.h"
#include "base/text/escape.h"

#include <errno.h>

enum { WRITE_SIZE = 256 << 10 };

static const char heading[] =
    "gpustarttimestamp,method,gputime,cputime,streamid,instructions,memtransfersize,gridsizeX,"
    "gridsizeY,gridsizeZ,threadblocksizeX,threadblocksizeY,threadblocksizeZ,kind,name,start,"
    "launched,device,graph,pid,tid,phase\n";

struct csv {
    const struct run *run;
    struct buffer text;
    struct buffer *methods; /* the two names of each, ready to copy */
    int fd, failure;
};

static void write_out(struct csv *csv)
{
    if (!csv->failure && !write_fully(csv->fd, csv->text.bytes, csv->text.size))
        csv->failure = errno;
    csv->text.size = 0;
}

/* Without printf, which would take most of the time of a million rows. */
static void add_digits(struct buffer *out, uint64_t value, unsigned base, size_t fewest)
{
    char digits[20];
    size_t at = sizeof digits;

    for (; value || sizeof digits - at < fewest; value /= base)
        digits[--at] = "0123456789abcdef"[value % base];
    buffer_add(out, digits + at, sizeof digits - at);
}

static void add_number(struct buffer *out, int64_t value, bool is_known)
{
    buffer_add_byte(out, ',');
    if (is_known)
        add_digits(out, (uint64_t)value, 10, 1);
}

static void add_microseconds(struct buffer *out, int64_t nanoseconds)
{
    add_number(out, nanoseconds / 1000, true);
    buffer_add_byte(out, '.');
    add_digits(out, (uint64_t)nanoseconds % 1000, 10, 3);
}

static void add_row(const struct gpu_operation *operation, void *context)
{
    struct csv *csv = context;
    struct buffer *out = &csv->text;
    const struct run *run = csv->run;
    const struct buffer *names = &csv->methods[2 * (operation->method - run->gpu.methods.items)];
    const int64_t tid = run->threads.items[operation->thread].tid;

    add_digits(out, (uint64_t)(run->facts.started + operation->start), 16, 1);
    buffer_add(out, names[0].bytes, names[0].size);
    add_microseconds(out, operation->end - operation->start);
    add_microseconds(out, operation->host_time);
    add_number(out, operation->stream->number, true);
    add_number(out, operation->instructions, operation->instructions >= 0);
    add_number(out, operation->bytes, operation->bytes);
    for (size_t i = 0; i < 3; i++)
        add_number(out, operation->grid[i], operation->grid[i]);
    for (size_t i = 0; i < 3; i++)
        add_number(out, operation->block[i], operation->block[i]);
    buffer_add(out, names[1].bytes, names[1].size);
    add_microseconds(out, operation->start);
    add_microseconds(out, operation->launched);
    add_number(out, run->gpu.devices.items[operation->stream->device].ordinal, true);
    add_number(out, operation->graph, operation->graph);
    add_number(out, run->processes.items[operation->stream->process].pid, true);
    add_number(out, tid, tid);
    buffer_add_byte(out, ',');
    if (operation->phase)
        text_add_csv(out, operation->phase);
    buffer_add_byte(out, '\n');
    if (out->size >= WRITE_SIZE)
        write_out(csv);
}

static void write_rows(struct csv *csv)
{
    const struct run_gpu *gpu = &csv->run->gpu;

    csv->methods = xcalloc(2 * gpu->methods.count, sizeof *csv->methods);
    ARRAY_EACH (method, gpu->methods) {
        struct buffer *names = &csv->methods[2 * (method - gpu->methods.items)];

        buffer_add_byte(&names[0], ',');
        text_add_csv(&names[0], method->system_name);
        buffer_printf(&names[1], ",%s,", gpu_kind_name(method->kind));
        text_add_csv(&names[1], method->name);
    }
    buffer_add_text(&csv->text, heading);
    run_each_gpu_operation(csv->run, add_row, csv);
    write_out(csv);
    for (size_t i = 0; i < 2 * gpu->methods.count; i++)
        buffer_free(&csv->methods[i]);
    free(csv->methods);
    buffer_free(&csv->text);
}

bool gpu_csv_write(const struct run *run, int fd)
{
    struct csv csv = {run, .fd = fd};

    write_rows(&csv);
    errno = csv.failure;
    return !csv.failure;
}
