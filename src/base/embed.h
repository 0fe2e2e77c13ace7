/* EMBED(name, "page/main.js") defines `const char name[]`: the text of a file that the build made
 * from src/report/web, and a NUL. Use it in a file under src/report named NAME_assets.c. */
#ifndef VIGIL_BASE_EMBED_H
#define VIGIL_BASE_EMBED_H

#define EMBED(name, path)                                           \
    __asm__(".pushsection .rodata\n.global " #name "\n" #name ":\n" \
            ".incbin \"" EMBED_ROOT path "\"\n.byte 0\n.popsection")

#endif
