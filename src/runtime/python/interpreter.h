/* An ELF file that holds CPython: its executable, its library, or a program that links it in. */
#ifndef VIGIL_RUNTIME_PYTHON_INTERPRETER_H
#define VIGIL_RUNTIME_PYTHON_INTERPRETER_H

#include "runtime/python/codes.h"
#include "symbols/elf/image.h"

struct interpreter {
    bool is_known;
    struct python_layout layout;
    uint64_t runtime, evaluator; /* _PyRuntime and _PyEval_EvalFrameDefault */
    struct landmarks *landmarks;
    struct codes codes; /* of all its processes, since a fork inherits them */
};

enum native_role {
    NATIVE_OTHER,
    NATIVE_PLUMBING,
    NATIVE_INTERFACE, /* a public function of Python's */
    NATIVE_EVALUATOR,
};

/* NULL unless the file holds one. */
struct interpreter *interpreter_probe(const struct image *image);
void interpreter_free(struct interpreter *interpreter);

/* For an address in the file. `is_alone` if that holds nothing else. */
enum native_role interpreter_role(const struct interpreter *interpreter, uint64_t address,
                                  bool is_alone);

#endif
