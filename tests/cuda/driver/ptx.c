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

static void do_nothing(const void *parameters, size_t block, size_t threads) {
    (void)parameters, (void)block, (void)threads;
}

const Kernel PTX_KERNELS[] = {
    {"gpulap_timestamp", timestamp, 100, {8}},
    {"gpulap_evict", evict, 100000, {8}},
    {"evict", evict, 100000, {8, 8}},
    {"copy", copy, 100000, {8, 8}},
    {"empty", do_nothing, 2000, {0}},
    // The mock has no shared memory to corrupt.
    {"spoil", do_nothing, 2000, {0}},
    {0},
};
