/* An input that stands for a process: some words that say where to look, and pieces of its memory,
 * each after its address and size. The system calls that read a process get their bytes from there.
 *
 * With FUZZ_COPY="PID WORD..." the target reads that process instead, and prints what it has read
 * in the same form. That is how seeds.py gets its seeds. */
#ifndef VIGIL_TESTS_FUZZ_MEMORY_H
#define VIGIL_TESTS_FUZZ_MEMORY_H

#include "fuzz.h"

#include "base/map.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { FACT_COUNT = 12, PIECE_HEAD = 12, LONGEST_SILENCE = 32 };

struct piece {
    uint64_t address, size;
    const uint8_t *bytes;
};

static ARRAY(struct piece) pieces;
static pid_t copied_pid;
static bool is_reading_through; /* The target prints what it wants of that process. */
static int memory_fd = -1;      /* pread takes it for /proc/PID/mem */

/* The target defines it. */
static void examine(const uint64_t facts[FACT_COUNT]);

static void find_pieces(const uint8_t *data, size_t size, uint64_t facts[FACT_COUNT])
{
    struct cursor in = cursor_over(data, size);

    pieces.count = 0;
    for (size_t i = 0; i < FACT_COUNT; i++)
        facts[i] = take_number(&in, 8);
    while (cursor_left(&in) > PIECE_HEAD && !in.failed) {
        const uint64_t address = take_number(&in, 8), wanted = take_number(&in, 4);
        const size_t there = MIN(wanted, cursor_left(&in));

        ARRAY_PUSH(pieces, (struct piece){address, there, cursor_bytes(&in, there)});
    }
}

/* Long runs of zeros are left out, and so is what has been printed before. */
static void print_pieces(uint64_t address, const uint8_t *bytes, size_t size)
{
    static struct map printed;

    for (size_t start = 0, end; start < size; start = end) {
        size_t last = start;

        for (end = start; end < size && end - last < LONGEST_SILENCE; end++)
            last = bytes[end] ? end : last;

        const uint64_t head[] = {address + start, MIN((last | 7) + 1, size) - start};
        const uint64_t key = hash_bytes(head, sizeof head) | 1;

        for (end = start + head[1]; end + 8 <= size && !memcmp(bytes + end, &(uint64_t){0}, 8);)
            end += 8;
        if (map_get(&printed, key))
            continue;
        map_put(&printed, key, 1);
        fwrite(head, PIECE_HEAD, 1, stdout);
        fwrite(bytes + start, head[1], 1, stdout);
    }
}

/* A read must begin in a piece, or just after one. What no piece covers reads as zeros. */
static bool read_pieces(uint64_t address, void *into, size_t size)
{
    bool is_mapped = !size;

    if (copied_pid) {
        is_mapped = syscall(SYS_process_vm_readv, copied_pid, &(struct iovec){into, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (long)size;
        print_pieces(address, into, is_mapped && !is_reading_through ? size : 0);
        return is_mapped;
    }
    memset(into, 0, size);
    ARRAY_EACH (piece, pieces) {
        const uint64_t skipped = address - piece->address, gap = piece->address - address;

        is_mapped |= skipped < piece->size + LONGEST_SILENCE;
        if (skipped < piece->size)
            memcpy(into, piece->bytes + skipped, MIN(size, piece->size - skipped));
        else if (gap < size)
            memcpy((char *)into + gap, piece->bytes, MIN(size - gap, piece->size));
    }
    return is_mapped;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *here, unsigned long here_count,
                         const struct iovec *there, unsigned long count, unsigned long flags)
{
    size_t done = 0;

    (void)pid, (void)flags;
    REQUIRE(here_count == 1);
    for (; count; count--, done += there++->iov_len) {
        REQUIRE(there->iov_len <= here->iov_len - done);
        if (!read_pieces((uintptr_t)there->iov_base, (char *)here->iov_base + done, there->iov_len))
            break;
    }
    errno = EFAULT;
    return done || !count ? (ssize_t)done : -1;
}

ssize_t pread(int fd, void *into, size_t size, off_t offset)
{
    if (fd != memory_fd)
        return syscall(SYS_pread64, fd, into, size, offset);
    return read_pieces((uint64_t)offset, into, size) ? (ssize_t)size : -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *copy = getenv("FUZZ_COPY");
    uint64_t facts[FACT_COUNT];

    find_pieces(data, size, facts);
    if (copy) {
        copied_pid = (pid_t)strtol(copy, &copy, 10);
        for (size_t i = 0; i < FACT_COUNT; i++)
            facts[i] = strtoull(copy, &copy, 10);
        fwrite(facts, sizeof facts, 1, stdout);
    }
    examine(facts);
    if (copy)
        _exit(fflush(stdout));
    return 0;
}

static uint64_t telling_word(uint64_t old, uint64_t dice)
{
    const struct piece *piece = &pieces.items[(dice >> 8) % pieces.count];
    const uint64_t power = UINT64_C(1) << (dice >> 40) % 64;
    const uint64_t words[] = {
        piece->address, piece->address + (dice >> 40) % 16 * 8, 0, power, power - 1, -power,
        old ^ power,    old + (dice >> 40) % 65 * 8 - 256};

    return words[dice % COUNT(words)];
}

/* Changes stay within a piece or the facts, since any other would make nonsense of all that
 * follows. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    uint64_t facts[FACT_COUNT], dice = hash_mix(seed + 1), word;

    find_pieces(data, size, facts);
    if (!pieces.count)
        return LLVMFuzzerMutate(data, size, max_size);
    for (unsigned changes = 1 + seed % 4; changes; changes--, dice = hash_mix(dice)) {
        /* A large piece is likelier, but not in proportion. */
        const struct piece *one = &pieces.items[(dice >> 8) % pieces.count];
        const struct piece *other = &pieces.items[(dice >> 20) % pieces.count];
        const struct piece piece = dice % 16 == 0            ? (struct piece){0, sizeof facts, data}
                                   : one->size > other->size ? *one
                                                             : *other;
        const size_t offset = piece.size < 8 ? 0 : (dice >> 32) % (piece.size / 8) * 8;
        const size_t length = MIN(piece.size - offset, sizeof word);
        uint8_t *at = data + (piece.bytes - data) + offset;

        word = 0;
        memcpy(&word, at, length);
        if (dice & 64)
            word = telling_word(word, hash_mix(~dice));
        else
            LLVMFuzzerMutate((uint8_t *)&word, sizeof word, sizeof word);
        memcpy(at, &word, length);
    }
    return size;
}

#endif
