/* The GPU's section of the summary, for people and for scripts. */
#include "report/gpu_report.h"

#include "base/clock.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/code_kind.h"

enum { METHOD_ROWS = 8, DEVICE_ROWS = 8, MOST_LISTED = 1000 };

struct method_row {
    const struct gpu_method *method;
    struct frame launcher; /* the costliest; its name is 0 if there is none */
    int64_t launcher_time;
};

typedef ARRAY(struct method_row) method_rows;

/* The API's own functions and C++ wrappers, and the host stub that nvcc names as the kernel. */
static bool is_launch_machinery(const char *name, const char *method)
{
    static const char *const starts[] = {"clEnqueue",    "cl::",          "cudaLaunch",
                                         "__cudaLaunch", "cudaMem",       "cudaGraphL",
                                         "libcudart",    "__device_stub", "cuLaunch",
                                         "libOpenCL",    "__cudart",      "__wrapper__device_stub"};

    for (size_t i = 0; i < COUNT(starts); i++)
        if (text_starts_with(name, starts[i]))
            return true;
    return strcmp(name, method) == 0 || is_admission(name);
}

static void find_launchers(const struct profile *profile, method_rows *rows)
{
    struct map row_by_name = {0}, times = {0};
    frame_list frames = {0};

    ARRAY_EACH (row, *rows)
        map_put_pointer(&row_by_name, profile_find_string(profile, row->method->name), row);
    ARRAY_EACH (sample, profile->samples) {
        sample_frames(profile, sample, &frames);

        struct method_row *row = map_get_pointer(&row_by_name, frames.items[0].name);
        size_t at = 1;

        while (row && at < frames.count &&
               is_launch_machinery(profile_text(profile, frames.items[at].name), row->method->name))
            at++;
        if (!row || at == frames.count)
            continue;
        at = frames_answerer(profile, &frames, at);

        const uint64_t key = pair_key(frames.items[0].name, frames.items[at].name);
        const int64_t time = (int64_t)map_get(&times, key) + sample->values[TIME_COLUMN];

        map_put(&times, key, (uint64_t)time);
        if (time >= row->launcher_time) {
            row->launcher = frames.items[at];
            row->launcher_time = time;
        }
    }
    map_free(&row_by_name);
    map_free(&times);
    ARRAY_FREE(frames);
}

static int longest_first(const void *a, const void *b)
{
    const struct gpu_method *left = ((const struct method_row *)a)->method,
                            *right = ((const struct method_row *)b)->method;

    return left->time != right->time ? COMPARE(right->time, left->time) : COMPARE(left, right);
}

static method_rows rank_methods(const struct run *run)
{
    method_rows rows = {0};

    ARRAY_EACH (method, run->gpu.methods)
        if (method->calls)
            ARRAY_PUSH(rows, (struct method_row){method});
    find_launchers(run->profiles[RUN_GPU], &rows);
    ARRAY_SORT(rows, longest_first);
    return rows;
}

static int64_t bytes_a_second(const struct gpu_method *method)
{
    return method->time
               ? (int64_t)MIN((double)method->bytes * SECOND / (double)method->time, 0x1p62)
               : 0;
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static void add_devices(struct screen *screen)
{
    const struct run *run = screen->run;

    for (size_t i = 0; i < MIN(run->gpu.devices.count, DEVICE_ROWS); i++) {
        const struct gpu_device *device = &run->gpu.devices.items[i];

        screen_continue(
            screen,
            "%s device %lld, %s: busy for %s of the run, and %s from its first operation "
            "to its last",
            gpu_api_name(device->api), (long long)device->ordinal, device->name,
            format_percent((double)device->busy, (double)(run->duration - run->start)).text,
            format_percent((double)device->busy, (double)(device->last - device->first)).text);
    }
}

static void add_method_row(struct screen *screen, struct table *table, const struct method_row *row,
                           bool has_bytes)
{
    const struct gpu_method *method = row->method;
    const struct profile *profile = screen->run->profiles[RUN_GPU];

    table_add_share(table, method->time, "nanoseconds", screen->run->gpu.time);
    table_add(table, "", "%s", format_count(method->calls).text);
    table_add(table, "", "%s", format_duration(method->time / method->calls).text);
    if (has_bytes) {
        table_add(table, "", "%s", method->bytes ? format_bytes(method->bytes).text : "");
        table_add(table, "", "%s%s",
                  bytes_a_second(method) ? format_bytes(bytes_a_second(method)).text : "",
                  bytes_a_second(method) ? "/s" : "");
    }
    screen_add_chain(table,
                     (const char *[]){method->name, profile_text(profile, row->launcher.name)}, 2);
    screen_add_place(table, profile_text(profile, row->launcher.file), row->launcher.line);
}

/* The longest, and the longest copy in each direction even if it is not among them. */
static bool is_shown(const method_rows *rows, size_t index)
{
    const char *name = rows->items[index].method->name;

    return index < METHOD_ROWS || strcmp(name, "memcpyHtoD") == 0 ||
           strcmp(name, "memcpyDtoH") == 0;
}

static void add_instructions(struct screen *screen)
{
    int64_t kernels = 0, counted = 0;
    double instructions = 0;

    ARRAY_EACH (method, screen->run->gpu.methods) {
        kernels += method->kind == GPU_KERNEL ? method->calls : 0;
        counted += method->counted_calls;
        instructions += (double)method->instructions;
    }
    if (counted)
        screen_continue(screen,
                        "%s warp instructions in %s of %s kernel launches, which "
                        "counting has slowed",
                        format_count((int64_t)MIN(instructions, 0x1p62)).text,
                        format_count(counted).text, format_count(kernels).text);
}

void screen_add_gpu(struct screen *screen)
{
    const struct run_gpu *gpu = &screen->run->gpu;
    bool has_bytes = false;
    size_t hidden = 0;

    if (!gpu->calls) {
        screen_open(screen, "GPU", "no operations");
        return;
    }
    screen_open(screen, "GPU", "%s in %s operation%s on %s stream%s",
                format_duration(gpu->time).text, format_count(gpu->calls).text, plural(gpu->calls),
                format_count((int64_t)gpu->streams.count).text,
                plural((int64_t)gpu->streams.count));
    add_devices(screen);

    method_rows rows = rank_methods(screen->run);

    for (size_t i = 0; i < rows.count; i++)
        has_bytes |= is_shown(&rows, i) && rows.items[i].method->bytes;

    struct table *table = screen_begin_table(screen, has_bytes ? "rsrrrrnp" : "rsrrnp");

    table_add_headings(table, has_bytes ? (const char *[]){"total", "", "calls", "mean", "bytes",
                                                           "bandwidth", "operation < launcher", ""}
                                        : (const char *[]){"total", "", "calls", "mean",
                                                           "operation < launcher", ""});
    for (size_t i = 0; i < rows.count; i++) {
        if (is_shown(&rows, i))
            add_method_row(screen, table, &rows.items[i], has_bytes);
        else
            hidden++;
    }
    screen_end_table(screen);
    if (hidden)
        screen_continue(screen, "and %zu more, which `vigil top --gpu` lists", hidden);
    add_instructions(screen);
    ARRAY_FREE(rows);
}

static void json_add_method(struct json *json, const struct profile *profile,
                            const struct method_row *row)
{
    const struct gpu_method *method = row->method;

    json_open_object(json, NULL);
    json_string(json, "name", method->name);
    json_string(json, "method", method->system_name);
    json_string(json, "kind", gpu_kind_name(method->kind));
    json_integer(json, "calls", method->calls);
    json_integer(json, "total_ns", method->time);
    json_integer(json, "mean_ns", method->time / method->calls);
    json_integer(json, "longest_ns", method->longest);
    if (method->bytes) {
        json_integer(json, "bytes", method->bytes);
        json_integer(json, "bytes_per_second", bytes_a_second(method));
    }
    if (method->counted_calls) {
        json_integer(json, "instructions", method->instructions);
        json_integer(json, "counted_calls", method->counted_calls);
    }
    json_known(json, "launcher", profile_text(profile, row->launcher.name));
    json_known(json, "file", profile_text(profile, row->launcher.file));
    json_integer(json, "line", row->launcher.line);
    json_close(json);
}

static void json_add_device(struct json *json, const struct run *run,
                            const struct gpu_device *device)
{
    json_open_object(json, NULL);
    json_string(json, "api", gpu_api_name(device->api));
    json_integer(json, "ordinal", device->ordinal);
    json_string(json, "name", device->name);
    json_integer(json, "calls", device->calls);
    json_integer(json, "busy_ns", device->busy);
    json_number(json, "busy_share", (double)device->busy / (double)(run->duration - run->start));
    json_integer(json, "first_ns", device->first);
    json_integer(json, "last_ns", device->last);
    json_close(json);
}

void json_add_gpu(struct json *json, const struct run *run)
{
    const struct run_gpu *gpu = &run->gpu;
    method_rows rows = rank_methods(run);

    json_open_object(json, "gpu");
    json_integer(json, "total_ns", gpu->time);
    json_integer(json, "calls", gpu->calls);
    json_open_array(json, "devices");
    for (size_t i = 0; i < MIN(gpu->devices.count, MOST_LISTED); i++)
        json_add_device(json, run, &gpu->devices.items[i]);
    json_close(json);
    json_open_array(json, "streams");
    for (size_t i = 0; i < MIN(gpu->streams.count, MOST_LISTED); i++) {
        const struct gpu_stream *stream = &gpu->streams.items[i];

        json_open_object(json, NULL);
        json_integer(json, "id", stream->number);
        json_integer(json, "pid", run->processes.items[stream->process].pid);
        json_integer(json, "device", (int64_t)stream->device);
        json_integer(json, "calls", stream->calls);
        json_integer(json, "total_ns", stream->time);
        json_close(json);
    }
    json_close(json);
    json_open_array(json, "operations");
    for (size_t i = 0; i < MIN(rows.count, MOST_LISTED); i++)
        json_add_method(json, run->profiles[RUN_GPU], &rows.items[i]);
    json_close(json);
    json_close(json);
    ARRAY_FREE(rows);
}
