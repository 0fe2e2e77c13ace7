/* The GPU profile of a run, and its totals. An operation belongs to the stack and the phase that
 * launched it, and lies on the timeline where it ran. */
#include "profile/load/loader.h"

#include "profile/load/coverage.h"
#include "recording/reader.h"

#include <stdio.h>

struct gpu_site {
    size_t method, thread;
    int64_t thread_id, stack, labels;
};

struct gpu_loader {
    struct builder builder;
    struct intern_table method_keys, device_keys;
    ARRAY(struct coverage) busy; /* by device */
    size_t activities;
};

static struct gpu_loader *loader_of(struct loader *loader)
{
    return loader->gpu = loader->gpu ? loader->gpu : NEW(struct gpu_loader);
}

static size_t find_device(struct loader *loader, const struct gpu_stream_record *record)
{
    struct run *run = loader->run;
    const enum gpu_api api = (enum gpu_api)((uint64_t)record->api % GPU_API_LIMIT);
    char *key = xasprintf("%d %lld %s", api, (long long)record->device, record->device_name);
    const size_t index = intern_text(&loader_of(loader)->device_keys, key);

    if (index == run->gpu.devices.count)
        ARRAY_PUSH(run->gpu.devices, (struct gpu_device){run_copy_text(run, record->device_name),
                                                         api, record->device});
    free(key);
    return index;
}

static void define_stream(struct loader *loader, const struct gpu_stream_record *record)
{
    struct run *run = loader->run;
    const struct run_process *process = catalog_process(loader, record->process);
    char label[24];

    snprintf(label, sizeof label, "%lld", (long long)record->number);

    const struct gpu_stream stream = {find_device(loader, record),
                                      (size_t)(process - run->processes.items), record->number,
                                      run_copy_text(run, label)};

    ARRAY_PUSH(run->gpu.streams, stream);
    map_put(&run->gpu.streams_by_id, (uint64_t)record->id, run->gpu.streams.count);
}

static void define_site(struct loader *loader, const struct gpu_site_record *record)
{
    struct run *run = loader->run;
    const enum gpu_kind kind = (uint64_t)record->kind < GPU_KIND_LIMIT ? record->kind : GPU_OTHER;
    const struct run_thread *thread = catalog_thread(loader, record->thread);
    char *key = xasprintf("%d %s", kind, record->system_name);
    const struct gpu_site site = {intern_text(&loader_of(loader)->method_keys, key),
                                  (size_t)(thread - run->threads.items), record->thread,
                                  record->stack, record->labels};

    if (site.method == run->gpu.methods.count)
        ARRAY_PUSH(run->gpu.methods,
                   (struct gpu_method){run_copy_text(run, record->name),
                                       run_copy_text(run, record->system_name), kind});
    map_put_pointer(&run->gpu.sites, (uint64_t)record->id,
                    arena_copy(&run->arena, &site, sizeof site));
    free(key);
}

/* Each segment repeats the definitions that it needs. */
void gpu_define(struct loader *loader, const struct record *record)
{
    const struct run_gpu *gpu = &loader->run->gpu;

    if (record->type == RECORD_GPU_STREAM && !map_get(&gpu->streams_by_id, (uint64_t)record->id))
        define_stream(loader, &record->gpu_stream);
    if (record->type == RECORD_GPU_SITE && !map_get(&gpu->sites, (uint64_t)record->id))
        define_site(loader, &record->gpu_site);
}

void gpu_begin(struct loader *loader)
{
    if (!(loader->run->facts.profiles & PROFILE_GPU))
        return;

    builder_begin(loader, &loader_of(loader)->builder, RUN_GPU, 1);
}

/* Returns the operation's site, or NULL if the record makes no sense. */
static const struct gpu_site *read_operation(const struct run *run, const struct record *record,
                                             struct gpu_operation *operation)
{
    const struct gpu_record *gpu = &record->gpu;
    const struct gpu_site *site = map_get_pointer(&run->gpu.sites, (uint64_t)gpu->site);
    const uint64_t stream = map_get(&run->gpu.streams_by_id, (uint64_t)gpu->stream);

    if (!site || !stream || !is_amount(record->time) || !is_amount(gpu->duration) ||
        !is_amount(gpu->delay) || !is_amount(gpu->host_time) || !is_amount(gpu->bytes) ||
        !is_amount(gpu->instructions))
        return NULL;

    const int64_t start = MAX(record->time - gpu->duration, 0);
    const int64_t launched = MAX(start - gpu->delay, 0);
    const struct run_phase *phase = phase_at(run, launched, &(int64_t){0});

    *operation = (struct gpu_operation){
        .method = &run->gpu.methods.items[site->method],
        .stream = &run->gpu.streams.items[stream - 1],
        .thread = site->thread,
        .phase = phase ? phase->name : NULL,
        .launched = launched,
        .host_time = gpu->host_time,
        .start = start,
        .end = record->time,
        .bytes = gpu->bytes,
        .graph = gpu->graph,
        .instructions = gpu->instructions - 1,
    };
    memcpy(operation->grid, gpu->grid, sizeof operation->grid);
    memcpy(operation->block, gpu->block, sizeof operation->block);
    return site;
}

static void add_to_timeline(struct loader *loader, const struct gpu_operation *operation,
                            struct gpu_stream *stream, uint32_t sample)
{
    const struct run *run = loader->run;

    if (!stream->activity && loader->gpu->activities < RUN_MAX_GPU_ACTIVITIES) {
        stream->activity = xcalloc(TIMELINE_BUCKETS, sizeof *stream->activity);
        loader->gpu->activities++;
    }
    for (int64_t from = operation->start, until; from < operation->end; from = until) {
        const uint32_t bucket = timeline_bucket(run, from);

        until = operation->end;
        if (bucket < TIMELINE_BUCKETS - 1)
            until = MIN(until, run->start + (bucket + 1) * run->timeline.bucket_length);
        if (stream->activity)
            stream->activity[bucket][operation->method->kind] += until - from;
        builder_add_to_timeline(loader, &loader->gpu->builder, RUN_GPU,
                                (struct timeline_entry){sample, bucket, until - from});
    }
}

static void add_to_method(struct gpu_method *method, const struct gpu_operation *operation)
{
    method->calls++;
    method->time += operation->end - operation->start;
    method->longest = MAX(method->longest, operation->end - operation->start);
    add_amount(&method->bytes, operation->bytes);
    add_amount(&method->instructions, MAX(operation->instructions, 0));
    method->counted_calls += operation->instructions >= 0;
}

void gpu_add(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    struct gpu_operation operation;
    const struct gpu_site *site = read_operation(run, record, &operation);

    if (!site || !is_amount(run->gpu.time + operation.end - operation.start))
        return;

    const int64_t time = operation.end - operation.start;
    struct builder *builder = &loader->gpu->builder;
    struct gpu_stream *stream = &run->gpu.streams.items[operation.stream - run->gpu.streams.items];
    struct gpu_device *device = &run->gpu.devices.items[stream->device];
    struct run_phase *phase = phase_at(run, operation.launched, &(int64_t){0});
    const uint32_t sample = builder_sample(
        loader, builder,
        &(struct sample_key){site->thread_id, site->stack, site->labels, operation.phase, "stream",
                             stream->label, .device = device->name});

    builder->profile->samples.items[sample].values[SAMPLES_COLUMN]++;
    builder->profile->samples.items[sample].values[TIME_COLUMN] += time;
    add_to_timeline(loader, &operation, stream, sample);
    add_to_method(&run->gpu.methods.items[site->method], &operation);
    coverage_add(ARRAY_AT(loader->gpu->busy, stream->device), operation.start, operation.end);
    device->first = device->calls++ ? MIN(device->first, operation.start) : operation.start;
    device->last = MAX(device->last, operation.end);
    stream->calls++;
    stream->time += time;
    run->gpu.calls++;
    run->gpu.time += time;
    if (phase) {
        phase->gpu += time;
        run->phase_groups.items[phase->group].gpu += time;
    }
}

void gpu_end(struct loader *loader, struct reader *reader)
{
    struct run *run = loader->run;
    struct gpu_loader *gpu = loader->gpu;

    if (run->gpu.calls)
        run->gpu.reader = reader;
    else
        reader_close(reader);
    if (!gpu)
        return;
    run->profiles[RUN_GPU] = builder_end(&gpu->builder);
    for (size_t i = 0; i < gpu->busy.count; i++)
        run->gpu.devices.items[i].busy = coverage_finish(&gpu->busy.items[i]);
    intern_free(&gpu->method_keys);
    intern_free(&gpu->device_keys);
    ARRAY_FREE(gpu->busy);
    free(gpu);
}

void gpu_free(struct run_gpu *gpu)
{
    if (gpu->reader)
        reader_close(gpu->reader);
    ARRAY_EACH (stream, gpu->streams)
        free(stream->activity);
    ARRAY_FREE(gpu->devices);
    ARRAY_FREE(gpu->streams);
    ARRAY_FREE(gpu->methods);
    map_free(&gpu->sites);
    map_free(&gpu->streams_by_id);
}

void run_each_gpu_operation(const struct run *run,
                            void (*visit)(const struct gpu_operation *operation, void *context),
                            void *context)
{
    struct gpu_operation operation;
    struct record record;

    if (!run->gpu.reader)
        return;
    reader_rewind(run->gpu.reader);
    while (reader_next(run->gpu.reader, &record))
        if (record.type == RECORD_GPU && read_operation(run, &record, &operation))
            visit(&operation, context);
}
