// A kernel that follows a pointer and reads a variable, with the edit that `EDIT` names.

#include "gather.h"

#include "../driver/kernel.h"

enum { original, faster, slower, idle, off_by_one, without_negatives, tiring, stray, faulting };

// The program sets it.
__attribute__((section(".nv.global"))) float factor;

// No capture holds this, so it stands for whatever makes a kernel differ from run to run.
static int launches;

// More than the checks before `repeat` make.
enum { RIGHT_LAUNCHES = 24 };

typedef struct {
    int count;
    const Table *table;
    float *results;
} Parameters;

// `gather(int, Table const*, float*)`.
void _Z6gatheriPK5TablePf(const void *parameters, size_t block, size_t threads) {
    const Parameters *p = parameters;
    for (size_t i = block * threads; i < (block + 1) * threads && i < (size_t)p->count; i++) {
        float value = p->table->values[i];
        if (EDIT == without_negatives && value < 0) value = 0;
        if (EDIT != idle) p->results[i] = factor * value + (EDIT == off_by_one);
    }
    if (EDIT == tiring && block == 0 && ++launches > RIGHT_LAUNCHES) p->results[0] += 1;
    if (EDIT == stray) p->results[p->count] = 1;
    if (EDIT == faulting) p->results[1 << 28] = 1;
}

enum { NS = EDIT == faster ? 100000 : EDIT == slower ? 400000 : 200000 };

const Kernel kernels[] = {{"_Z6gatheriPK5TablePf", _Z6gatheriPK5TablePf, NS, .sizes = {4, 8, 8}},
                          {0}};
