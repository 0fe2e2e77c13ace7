/* Any profile file: what is accepted can be drawn, and written as pprof that reads again. */
#include "fuzz.h"

#include "profile/formats/drop_frames.h"
#include "profile/formats/folded.h"
#include "profile/formats/pprof.h"
#include "report/svg/call_graph.h"
#include "report/svg/flame.h"

static void use(const struct profile *profile, size_t column)
{
    struct buffer out = {0};

    pprof_encode(profile, &out);

    struct profile *again = pprof_decode(out.bytes, out.size, NULL);

    REQUIRE(again && again->samples.count == profile->samples.count);
    profile_free(again);
    folded_write(profile, column, &out);
    flame_graph(profile, &(struct flame_options){"title", column}, &out);
    call_graph_dot(profile, &(struct call_graph_options){"title", column}, &out);
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct file_notes notes = {0};
    struct error error = {""};
    struct profile *profile = profile_read(data, size, &notes, &error);

    REQUIRE(profile || *error.text);
    if (profile) {
        profile_drop_frames(&profile, &notes);
        use(profile, size % profile->type_count);
    }
    profile_free(profile);
    notes_free(&notes);
    return 0;
}
