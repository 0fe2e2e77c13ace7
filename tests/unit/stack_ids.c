/* What makes two stacks the same. */
#include "scripted.h"

#include "capture/stacks/namer.h"

enum { INTERPRETER = 0x10000 };

static struct stack_frame source_frame(const char *name, const char *file, uint32_t line)
{
    const struct function_record function = {.name = name, .system_name = name, .file = file};

    return (struct stack_frame){SOURCE_FRAME,
                                namer_add_function(stacks_namer(capture->stacks), function), line};
}

static int64_t under_interpreter(struct process *process, struct stack_frame frame)
{
    static struct unwound unwound = {2, UNWIND_COMPLETE, .frames[1].position = INTERPRETER};

    unwound.frames[0] = frame;
    return stacks_add(capture->stacks, process, &unwound, 0);
}

static void source_frames_under_the_same_machine_frames_stay_apart(void **state)
{
    struct process *process = begin_process()->process;
    struct stack_frame deeper = source_frame("load", "a.py", INTERPRETER);

    (void)state;
    address_space_map(process->space,
                      &(struct code_mapping){0, INTERPRETER, INTERPRETER + 1, 0, ""});

    const int64_t ids[] = {
        under_interpreter(process, deeper),
        under_interpreter(process, source_frame("load", "a.py", 2)),
        under_interpreter(process, source_frame("load", "b.py", 2)),
        under_interpreter(process, source_frame("save", "b.py", 2)),
        under_interpreter(process, (struct stack_frame){MACHINE_FRAME, .position = INTERPRETER}),
    };

    for (size_t i = 0; i < COUNT(ids); i++)
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(ids[i], ids[j]);
    deeper.sp += 64;
    assert_int_equal(under_interpreter(process, deeper), ids[0]);
    assert_int_equal(under_interpreter(process, source_frame("save", "b.py", 2)), ids[3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT(source_frames_under_the_same_machine_frames_stay_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
