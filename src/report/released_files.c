#include "report/released_files.h"

#include "base/array.h"
#include "base/file.h"
#include "profile/formats/pprof.h"

#include <fnmatch.h>

enum { LARGEST_FILE = 1 << 30, HEAD_SIZE = 4096 };

/* These describe the past, and so do not follow today's writers. */
#define PROFILES                                                                               \
    "@(cpu|wall|mem|mem.objects|peak|gpu|cycles|instructions|cache-misses|branch-misses|page-" \
    "faults|context-switches)"

static const struct {
    const char *name, *head; /* patterns; a profile has no head */
} files[] = {
    {PROFILES ".pprof"},
    {"phases/*_Benchmark*.@(cpu|wall|mem|gpu)prof"},
    {PROFILES ".@(flame|pprof).svg",
     "<?xml *</title>\n<style><!\\[CDATA\\[\n:root {\n  --paper: #fff;\n  --ink: #1f2430;\n*"},
    {"report.html", "<!doctype html>\n*Content-Security-Policy* \u00b7 Vigil</title>\n<style>*"},
    {"summary.json", "{\n  \"version\": 1,\n  \"@(command|job)\": *"},
    {"summary.txt", "@(Vigil   |Job     *: * on * host)*"},
    {"phases.txt", "Benchmark* 1 +([0-9]) ns/op@(\t*-B|\t*pu-ns/op|\nBenchmark)*"},
    {"gpuprofile.csv",
     "gpustarttimestamp,*,kind,name,start,launched,device,graph,pid,tid,phase\n*"},
};

bool is_released_file(const char *folder, const char *name)
{
    size_t i = 0;

    while (i < COUNT(files) && fnmatch(files[i].name, name, FNM_EXTMATCH) != 0)
        i++;
    if (i == COUNT(files))
        return false;

    char *path = xasprintf("%s/%s", folder, name);
    struct buffer content = {0};
    bool is = file_type(path) == S_IFREG;

    if (is && files[i].head) {
        is = file_read(path, LARGEST_FILE, &content, NULL);
        content.size = MIN(content.size, HEAD_SIZE);
        is = is && fnmatch(files[i].head, buffer_text(&content), FNM_EXTMATCH) == 0;
    } else if (is) {
        is = is_profile_by_vigil(path);
    }
    buffer_free(&content);
    free(path);
    return is;
}
