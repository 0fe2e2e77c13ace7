/* What Pyroscope's /ingest accepts with its default limits. */
#ifndef VIGIL_NET_PYROSCOPE_H
#define VIGIL_NET_PYROSCOPE_H

#include "base/buffer.h"
#include "profile/profile.h"

enum {
    /* Unpacked bytes are drawn from a bucket of this size, so a larger profile never passes. */
    PYROSCOPE_MOST_BYTES = 2000000,
    PYROSCOPE_BYTES_A_SECOND = 4000000,
    PYROSCOPE_MOST_SAMPLES = 16000,
    PYROSCOPE_MOST_FRAMES = 1000,
    /* A series has up to 30 labels: the push's, the sample's, and up to 8 of the server's own. */
    PYROSCOPE_MOST_LABELS = 22,
};

/* Adds a name or a label's key with '_' for each byte that it may not hold. */
void pyroscope_add_name(struct buffer *out, const char *name);
void pyroscope_add_key(struct buffer *out, const char *key);
/* Adds it as a value in a URL's query. */
void pyroscope_add_escaped(struct buffer *out, const char *text);

/* Adds the gzipped profile to `out`, and returns its size unpacked. Totals are kept: samples for
 * which there is no room are added up as "[other]", smallest first. A stack that is too deep loses
 * its outer frames. Labels that would make a series for each thread or block size are dropped, and
 * so are those beyond `label_room`. */
size_t pyroscope_encode(const struct profile *profile, size_t label_room, struct buffer *out);

#endif
