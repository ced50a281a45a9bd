// Stand-ins for the kernels that gpulap itself brings as PTX.

#include "parts.h"

enum { THREAD_BYTES = 16 };

typedef struct {
    const volatile char *from;
    char *to;
} Pointers;

static void timestamp(const void *parameters, size_t block, size_t threads) {
    (void)block, (void)threads;
    **(uint64_t *const *)parameters = device_ns;
}

// It touches only a block's last byte, which is enough to fault past an allocation.
static void evict(const void *parameters, size_t block, size_t threads) {
    size_t end = (block + 1) * threads * THREAD_BYTES;
    (void)((const Pointers *)parameters)->from[end - 1];
    if (end >= 2 * L2_BYTES) mock_is_cache_warm = false;
}

static void copy(const void *parameters, size_t block, size_t threads) {
    const Pointers *pointers = parameters;
    size_t bytes = threads * THREAD_BYTES;
    memcpy(pointers->to + block * bytes, (const char *)pointers->from + block * bytes, bytes);
}

static void pattern(const void *parameters, size_t block, size_t threads) {
    enum { BLOCK_BYTES = 4096, STAMP = 0, COMPARE = 2 };
    const struct {
        char *own, *other;
        uint32_t *flag;
        uint64_t bytes, word, mode;
    } *p = parameters;
    static _Thread_local uint64_t repeated[BLOCK_BYTES / 8 + 1];
    (void)threads;
    for (size_t i = 0; block == 0 && i <= BLOCK_BYTES / 8; i++) repeated[i] = p->word;
    size_t start = block * BLOCK_BYTES;
    size_t bytes = p->bytes - start < BLOCK_BYTES ? p->bytes - start : BLOCK_BYTES;
    char *own = p->own + start;
    const char *wanted =
        p->mode == COMPARE ? p->other + start : (char *)repeated + (uintptr_t)own % 8;
    if (p->mode == STAMP) memcpy(own, wanted, bytes);
    if (memcmp(own, wanted, bytes) != 0) *p->flag = 1;
}

static void gate(const void *parameters, size_t block, size_t threads) {
    (void)threads;
    const uint64_t *list = **(const uint64_t **const *)parameters;
    for (; block == 0 && list && list[0]; list += 3) copy_memory(list[1], list[0], list[2]);
}

static void do_nothing(const void *parameters, size_t block, size_t threads) {
    (void)parameters, (void)block, (void)threads;
}

// A block reads 64 bytes for each thread, at 256 bytes a nanosecond.
static void peak_read(const void *parameters, size_t block, size_t threads) {
    (void)parameters, (void)block;
    device_ns += threads * 64 / 256;
}

// A block does 1,024 operations for each thread, at 1,024 a nanosecond.
static void peak_f32(const void *parameters, size_t block, size_t threads) {
    (void)parameters, (void)block;
    device_ns += threads;
}

const Kernel PTX_KERNELS[] = {
    {"gpulap_timestamp", timestamp, 100, .sizes = {8}},
    {"gpulap_evict", evict, 100000, .sizes = {8}},
    {"evict", evict, 100000, .sizes = {8, 8}},
    {"copy", copy, 100000, .sizes = {8, 8}},
    {"pattern", pattern, 2000, .sizes = {8, 8, 8, 8, 8, 8}},
    {"gpulap_gate", gate, 2000, .sizes = {8}},
    {"empty", do_nothing, 2000, .sizes = {0}},
    {"peak_read", peak_read, 0, .sizes = {8, 8, 4}},
    {"peak_f32", peak_f32, 0, .sizes = {8}},
    // The mock has no shared memory to corrupt.
    {"spoil", do_nothing, 2000, .sizes = {0}},
    {0},
};
