#include "runtime/python/interpreter.h"

#include "base/text/escape.h"
#include "symbols/elf/symbol_table.h"

/* Functions that show whose code lies around them. The values are roles. */
struct landmarks {
    range_list ranges;
};

static const void *find_symbol(const void *image, const char *name, size_t size)
{
    const uint64_t address = image_export(image, name);
    const struct bytes bytes = address ? image_at(image, address) : (struct bytes){0};

    return bytes.size >= size ? bytes.data : NULL;
}

/* Python's names begin with Py or _Py. Those of its static functions say nothing, and neither do
 * those that any program has. */
static void find_landmarks(struct interpreter *interpreter, const struct image *image)
{
    struct symbol_table table = {0};

    symbol_table_add(&table, image);
    ARRAY_EACH (range, table.ranges) {
        const struct symbol *symbol = &table.symbols.items[range->value];
        const bool is_pythons = text_starts_with(symbol->name + (*symbol->name == '_'), "Py");
        const enum native_role role = !is_pythons                              ? NATIVE_OTHER
                                      : range->start == interpreter->evaluator ? NATIVE_EVALUATOR
                                      : symbol->is_public                      ? NATIVE_INTERFACE
                                                                               : NATIVE_PLUMBING;

        if ((is_pythons || symbol->is_public) && range->end > range->start &&
            !text_starts_with(symbol->name, "PyInit_"))
            ARRAY_PUSH(interpreter->landmarks->ranges,
                       (struct address_range){range->start, range->end, role});
    }
    ranges_sort(&interpreter->landmarks->ranges);
    symbol_table_free(&table);
}

struct interpreter *interpreter_probe(const struct image *image)
{
    if (!image_export(image, PYTHON_MARK))
        return NULL;

    struct interpreter *interpreter = NEW(struct interpreter);

    interpreter->landmarks = NEW(struct landmarks);
    interpreter->runtime = image_export(image, "_PyRuntime");
    interpreter->evaluator = image_export(image, "_PyEval_EvalFrameDefault");
    interpreter->is_known = image->is_native && interpreter->runtime && interpreter->evaluator &&
                            python_layout_find(&interpreter->layout, find_symbol, image);
    interpreter->codes.minor = interpreter->layout.minor;
    if (interpreter->is_known)
        find_landmarks(interpreter, image);
    return interpreter;
}

void interpreter_free(struct interpreter *interpreter)
{
    ARRAY_FREE(interpreter->landmarks->ranges);
    free(interpreter->landmarks);
    codes_free(&interpreter->codes);
    free(interpreter);
}

/* The linker keeps a library's functions together, so code between two of Python's is Python's. */
enum native_role interpreter_role(const struct interpreter *interpreter, uint64_t address,
                                  bool is_alone)
{
    const range_list *landmarks = &interpreter->landmarks->ranges;
    const size_t count = ranges_up_to(landmarks, address);
    const struct address_range *before = count ? &landmarks->items[count - 1] : NULL;
    const struct address_range *after = count < landmarks->count ? &landmarks->items[count] : NULL;

    if (before && address < before->end && (before->value != NATIVE_OTHER || !is_alone))
        return (enum native_role)before->value;
    return is_alone || ((!before || before->value != NATIVE_OTHER) && after &&
                        after->value != NATIVE_OTHER)
               ? NATIVE_PLUMBING
               : NATIVE_OTHER;
}
