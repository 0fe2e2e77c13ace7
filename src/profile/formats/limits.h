/* What the readers of profile files refuse. docs/formats.md lists them for users. */
#ifndef VIGIL_PROFILE_FORMATS_LIMITS_H
#define VIGIL_PROFILE_FORMATS_LIMITS_H

enum {
    LIMIT_FILE_BYTES = 1 << 30, /* before and after decompression */
    /* Real profiles expand about 5 times, and folded recursive stacks 200. Runs of one byte, which
     * bombs are made of, reach 230 to 1,030. */
    LIMIT_EXPANSION = 100,
    LIMIT_EXPANSION_FREE_BYTES = 48 << 20,
    LIMIT_DEPTH = 1 << 16,  /* frames in a stack */
    LIMIT_FRAMES = 1 << 29, /* in all stacks together, inlined ones included */
    LIMIT_LABELS = 256,     /* on a sample */
    LIMIT_MAPPINGS = 1 << 16,
    LIMIT_TABLE_ENTRIES = 1 << 24, /* strings, functions, locations or samples in a pprof file */
};

#endif
