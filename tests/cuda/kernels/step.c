// `y = y * factor + x`, with the edit that `EDIT` names.

#include "../driver/kernel.h"

// `peeking` reads far past `x`, to no effect. `reordered` takes its parameters backwards, and its
// count as 8 bytes. `narrow` is right only for few elements.
enum { original, faster, plus_one, peeking, reordered, narrow };

typedef struct {
    float *y;
    const float *x;
    float factor;
    int count;
} Parameters;

static void run(const void *parameters, size_t block, size_t threads) {
    const struct {
        int64_t count;
        float factor;
        const float *x;
        float *y;
    } *backwards = parameters;
    Parameters p = *(const Parameters *)parameters;
    if (EDIT == reordered)
        p = (Parameters){backwards->y, backwards->x, backwards->factor, backwards->count};
    for (size_t i = block * threads; i < (block + 1) * threads && i < (size_t)p.count; i++) {
        if (EDIT == peeking) (void)((const volatile float *)p.x)[i + (1 << 16)];
        if (EDIT != narrow || i < 1000) p.y[i] = p.y[i] * p.factor + p.x[i] + (EDIT == plus_one);
    }
}

enum { NS = EDIT == original ? 200000 : 100000 };

#ifdef BLOCK
// As Triton compiles it: a block takes `BLOCK` elements, and two pointers of Triton's own follow.
// The C library has a `step` too.
__attribute__((visibility("protected"))) void step(const void *parameters, size_t block,
                                                   size_t threads) {
    (void)threads;
    run(parameters, block, BLOCK);
}

const Kernel kernels[] = {{"step", step, NS * 128 / BLOCK, .sizes = {8, 8, 4, 4, 8, 8}}, {0}};
#else
// `step(float*, float const*, float, int)`.
void _Z4stepPfPKffi(const void *parameters, size_t block, size_t threads) {
    run(parameters, block, threads);
}

enum { SECOND = EDIT == reordered ? 4 : 8, LAST = EDIT == reordered ? 8 : 4 };

const Kernel kernels[] = {{"_Z4stepPfPKffi", _Z4stepPfPKffi, NS, .sizes = {8, SECOND, LAST, LAST}},
                          {0}};
#endif
