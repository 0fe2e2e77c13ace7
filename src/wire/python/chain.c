/* A signal can find the interpreter halfway through pushing or popping a frame, when the chain
 * leads into stale memory. So every step is checked, and one that fails breaks the whole chain. */
#include "wire/python/chain.h"

#include <string.h>

enum {
    DESCRIPTOR_SIZE = 4096,
    LONGEST_TEXT = 1024, /* in characters */
    LONGEST_LINES = 128 << 10,
    FIRST_C_OWNER = 3, /* From 3.12 such a frame lies on the C stack, and has no code. */
    CODE_TAG = 3,
    RECHECKED_FRAMES = 4,
};

#define AT(field) (reader->layout->at[field])

static uint64_t word_in(const uint8_t *bytes, size_t offset)
{
    uint64_t word;

    __builtin_memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static int32_t int_in(const uint8_t *bytes, size_t offset)
{
    int32_t number;

    __builtin_memcpy(&number, bytes + offset, sizeof number);
    return number;
}

static uint64_t word_at(struct python_reader *reader, uint64_t address)
{
    uint64_t word;

    return reader->read(reader, &word, address, sizeof word) ? word : 0;
}

uint64_t python_word(struct python_reader *reader, uint64_t base, enum python_field field)
{
    return base ? word_at(reader, base + AT(field)) : 0;
}

static uint64_t innermost_frame(struct python_reader *reader, uint64_t state)
{
    return AT(STATE_FRAME)
               ? python_word(reader, state, STATE_FRAME)
               : python_word(reader, python_word(reader, state, STATE_CFRAME), CFRAME_FRAME);
}

bool python_state_belongs(struct python_reader *reader, uint64_t state, struct python_thread thread)
{
    if (thread.descriptor)
        return thread.descriptor - python_word(reader, state, STATE_PTHREAD) < DESCRIPTOR_SIZE;
    return AT(STATE_TID) && python_word(reader, state, STATE_TID) == thread.tid;
}

/* A state that was made for a new thread bears its maker's name at first, but has no frame. */
bool python_state_is_active(struct python_reader *reader, uint64_t state,
                            struct python_thread thread)
{
    if (!state || !python_state_belongs(reader, state, thread))
        return false;

    const uint64_t frame = innermost_frame(reader, state);

    /* From 3.12 every chain ends in a frame without code, and from 3.15 that one stays. */
    return reader->layout->minor >= 12 ? python_word(reader, frame, FRAME_PREVIOUS) : frame;
}

uint64_t python_gil_of(const struct python_reader *reader, uint64_t interpreter)
{
    return reader->layout->minor >= 12 ? interpreter : reader->runtime;
}

uint64_t python_gil_holder(struct python_reader *reader, uint64_t gil)
{
    return (uint32_t)python_word(reader, gil, GIL_LOCKED) == 1
               ? python_word(reader, gil, GIL_HOLDER)
               : 0;
}

struct python_state python_state_find(struct python_reader *reader, struct python_thread thread,
                                      size_t limit)
{
    size_t steps = 0;

    for (uint64_t interpreter = python_word(reader, reader->runtime, RUNTIME_INTERPRETERS);
         interpreter && steps++ < limit;
         interpreter = python_word(reader, interpreter, INTERPRETER_NEXT))
        for (uint64_t state = python_word(reader, interpreter, INTERPRETER_THREADS);
             state && steps++ < limit; state = python_word(reader, state, STATE_NEXT))
            if (python_state_is_active(reader, state, thread))
                return (struct python_state){state, python_gil_of(reader, interpreter)};
    return (struct python_state){0};
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    const __uint128_t product =
        (__uint128_t)(hash ^ word ^ 0xa0761d6478bd642f) * 0xe7037ed1a0b428db;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t mix_bytes(uint64_t hash, const uint8_t *bytes, size_t size)
{
    for (; size >= 8; bytes += 8, size -= 8)
        hash = mix(hash, word_in(bytes, 0));
    for (; size; bytes++, size--)
        hash = mix(hash, *bytes);
    return hash;
}

/* One that does not hold its characters itself, as of a subclass, is left empty. */
static bool find_string(struct python_reader *reader, uint64_t string, struct python_part *part)
{
    enum { WIDTH = 7, IS_COMPACT = 8, IS_ASCII = 16 };
    const struct python_layout *layout = reader->layout;
    uint8_t head[PYTHON_LARGEST_HEAD] = {0};

    if (!reader->read(reader, head, string, AT(STRING_DATA)))
        return false;

    const uint64_t length = word_in(head, AT(STRING_LENGTH));
    const uint32_t state = (uint32_t)int_in(head, AT(STRING_STATE)) >>
                           (layout->is_free_threaded && layout->minor >= 14 ? 8 : 2);
    const uint32_t width = state & WIDTH, cache_size = layout->minor >= 12 ? 16 : 24;

    *part = (struct python_part){string + AT(STRING_DATA) + (state & IS_ASCII ? 0 : cache_size), 0,
                                 width};
    if (state & IS_COMPACT)
        part->size = (uint32_t)(length < LONGEST_TEXT ? length : LONGEST_TEXT) * width;
    return width == 1 || width == 2 || width == 4;
}

static bool identify(struct python_reader *reader, const uint8_t *head, struct python_code *code)
{
    const uint64_t lines = word_in(head, AT(CODE_LINES));
    const uint64_t lines_size = python_word(reader, lines, OBJECT_SIZE);
    uint8_t piece[256];

    code->first_line = (uint32_t)int_in(head, AT(CODE_FIRST_LINE));
    code->parts[PYTHON_LINES] = (struct python_part){
        lines + AT(BYTES_DATA), (uint32_t)(lines_size < LONGEST_LINES ? lines_size : LONGEST_LINES),
        1};
    if (!find_string(reader, word_in(head, AT(CODE_NAME)), &code->parts[PYTHON_NAME]) ||
        !find_string(reader, word_in(head, AT(CODE_FILE)), &code->parts[PYTHON_FILE]))
        return false;
    code->id = code->first_line;
    for (const struct python_part *part = code->parts; part < code->parts + PYTHON_PARTS; part++) {
        /* The size and the start of a table of lines tell it from others. */
        const size_t most = part == &code->parts[PYTHON_LINES] ? 1 : part->size;

        code->id = mix(code->id, part->size);
        for (size_t done = 0; done < part->size && done < most; done += sizeof piece) {
            const size_t size = part->size - done < sizeof piece ? part->size - done : sizeof piece;

            if (!reader->read(reader, piece, part->address + done, size))
                return false;
            code->id = mix_bytes(code->id, piece, size);
        }
    }
    return code->id;
}

size_t python_code_size(const struct python_code *code)
{
    size_t size = 0;

    for (size_t i = 0; i < PYTHON_PARTS; i++)
        size += code->parts[i].size;
    return size;
}

bool python_code_copy(struct python_reader *reader, const struct python_code *code, void *to)
{
    for (const struct python_part *part = code->parts; part < code->parts + PYTHON_PARTS; part++) {
        if (part->size && !reader->read(reader, to, part->address, part->size))
            return false;
        to = (char *)to + part->size;
    }
    return true;
}

/* By its name, since an executable may hold the type that its library exports. */
static bool is_code_type(struct python_reader *reader, uint64_t type)
{
    char name[sizeof "code"];

    if (type && type == atomic_load_explicit(&reader->memo->code_type, memory_order_relaxed))
        return true;
    if (!reader->read(reader, name, python_word(reader, type, TYPE_NAME), sizeof name) ||
        memcmp(name, "code", sizeof name) != 0)
        return false;
    reader->memo->code_type = type;
    return true;
}

/* Returns the id, or 0. From 3.12 the head has a serial number. Before, a new object can take the
 * place of a freed one with every pointer the same, so the newest frames are read in full. */
static uint64_t code_id(struct python_reader *reader, uint64_t address, const uint8_t *head,
                        size_t depth)
{
    const size_t fixed = AT(OBJECT_SIZE) < AT(CODE_END) ? AT(CODE_END) - AT(OBJECT_SIZE) : 0;
    const uint64_t stamp = mix_bytes(address, head + AT(OBJECT_SIZE), fixed);
    __auto_type known = &reader->memo->codes[mix(address, 0) % PYTHON_KNOWN_CODES];
    const uint64_t id = atomic_load_explicit(&known->id, memory_order_acquire);
    struct python_code code = {0};

    if ((atomic_load_explicit(&known->check, memory_order_relaxed) ^ id) == stamp &&
        (reader->layout->minor >= 12 || depth >= RECHECKED_FRAMES))
        return id;
    if (!identify(reader, head, &code) || (code.id != id && !reader->describe(reader, &code)))
        return 0;
    atomic_store_explicit(&known->check, stamp ^ code.id, memory_order_relaxed);
    atomic_store_explicit(&known->id, code.id, memory_order_release);
    return code.id;
}

/* False if the frame's position is not within its code. */
static bool find_place(struct python_reader *reader, const uint8_t *frame, uint64_t code,
                       const uint8_t *head, uint64_t *place)
{
    const struct python_layout *layout = reader->layout;
    int64_t offset = int_in(frame, AT(FRAME_POSITION)) * (layout->minor == 10 ? INT64_C(2) : 1);
    uint64_t size = PYTHON_NOT_BEGUN;

    if (layout->minor >= 11) {
        const uint64_t copy = AT(CODE_COPIES) ? (uint32_t)int_in(frame, AT(FRAME_COPY)) : 0;
        const uint64_t start = copy ? word_at(reader, word_in(head, AT(CODE_COPIES)) + 8 + 8 * copy)
                                    : code + AT(CODE_END);

        offset = (int64_t)(word_in(frame, AT(FRAME_POSITION)) - start);
        size = 2 * word_in(head, AT(OBJECT_SIZE));
    }
    *place = offset < 0 ? PYTHON_NOT_BEGUN : (uint64_t)offset;
    return offset >= -2 && (offset < 0 || (uint64_t)offset < size);
}

static bool add_frame(struct python_reader *reader, const uint8_t *frame, size_t depth)
{
    const uint64_t code = word_in(frame, AT(FRAME_CODE)) & ~(uint64_t)CODE_TAG;
    uint8_t head[PYTHON_LARGEST_HEAD] = {0};
    struct python_link link;

    if (!reader->read(reader, head, code, AT(CODE_END)) ||
        !is_code_type(reader, word_in(head, AT(OBJECT_TYPE))) ||
        !find_place(reader, frame, code, head, &link.place) ||
        !(link.code = code_id(reader, code, head, depth)))
        return false;
    reader->add(reader, link);
    return true;
}

static size_t frame_size(const struct python_reader *reader)
{
    size_t last = 0;

    for (size_t field = FRAME_PREVIOUS; field <= FRAME_COPY; field++)
        last = AT(field) > last ? AT(field) : last;
    return (last + 8) & ~(size_t)7;
}

enum python_end python_chain_read(struct python_reader *reader, uint64_t state)
{
    const uint32_t minor = reader->layout->minor;
    const size_t size = frame_size(reader);
    uint64_t cframe = AT(STATE_CFRAME) ? python_word(reader, state, STATE_CFRAME) : 0;
    uint64_t address = innermost_frame(reader, state);
    uint8_t frame[PYTHON_LARGEST_HEAD] = {0};
    bool is_anchored = true;

    for (size_t steps = 0, depth = 0; address; steps++) {
        if (depth == PYTHON_MOST_FRAMES)
            return CHAIN_TOO_DEEP;
        if (steps > 2 * depth + 2 || address % 8 || !reader->read(reader, frame, address, size))
            return CHAIN_BROKEN;

        const uint64_t previous = word_in(frame, AT(FRAME_PREVIOUS));
        const uint8_t entry = frame[AT(FRAME_ENTRY)];

        if (previous == address)
            return CHAIN_BROKEN;
        if (minor >= 12 && entry >= FIRST_C_OWNER) {
            reader->add(reader, (struct python_link){0, address});
            is_anchored = true;
        } else if (add_frame(reader, frame, depth++)) {
            is_anchored = minor < 11;
        } else {
            return CHAIN_BROKEN;
        }
        if (cframe && (minor == 10 || (minor == 11 && entry))) {
            reader->add(reader, (struct python_link){0, cframe});
            is_anchored = true;
            cframe = python_word(reader, cframe, CFRAME_PREVIOUS);
            if (minor == 11 && python_word(reader, cframe, CFRAME_FRAME) != previous)
                return CHAIN_BROKEN;
        }
        address = previous;
    }
    return is_anchored ? CHAIN_WHOLE : CHAIN_BROKEN;
}
