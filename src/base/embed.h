/* EMBED(name, "report/web/file") defines `const char name[]`: that file's text and a NUL. Use it
 * in a file named src/report/NAME_assets.c, which the build ties to the embedded files. */
#ifndef VIGIL_BASE_EMBED_H
#define VIGIL_BASE_EMBED_H

#define EMBED(name, path)                                           \
    __asm__(".pushsection .rodata\n.global " #name "\n" #name ":\n" \
            ".incbin \"" EMBED_ROOT path "\"\n.byte 0\n.popsection")

#endif
