// A program with real memory, which runs the cubin that `CUBIN` names.

#include <stdio.h>
#include <stdlib.h>

#include "../../kernels/gather.h"
#include "../support.h"

static CUdeviceptr upload(const void *contents, size_t bytes) {
    CUdeviceptr address;
    CHECK(cuMemAlloc(&address, bytes));
    CHECK(cuMemcpyHtoDAsync(address, contents, bytes, NULL));
    return address;
}

// From its second launch on, the output holds the answer already. With `STALE`, the arrays are
// large, and the output first holds other numbers.
SCENARIO(steady_gather) {
    use_device(0);
    CUmodule module = load_module();
    CUfunction gather;
    CHECK(cuModuleGetFunction(&gather, module, "_Z6gatheriPK5TablePf"));

    CUdeviceptr variable;
    size_t bytes;
    float factor = 3;
    CHECK(cuModuleGetGlobal(&variable, &bytes, module, "factor"));
    CHECK(cuMemcpyHtoDAsync(variable, &factor, bytes, NULL));

    enum { LARGE_COUNT = 64 * GATHER_COUNT };
    static float values[LARGE_COUNT], results[LARGE_COUNT];
    int count = getenv("STALE") ? LARGE_COUNT : GATHER_COUNT;
    bytes = count * sizeof(float);
    for (int i = 0; i < count; i++) values[i] = 1 + i / 7.0f;
    Table contents = {(const float *)upload(values, bytes)};
    CUdeviceptr table = upload(&contents, sizeof contents);
    CUdeviceptr output = upload(getenv("STALE") ? values : results, bytes);
    void *arguments[] = {&count, &table, &output};
    CUstream stream = new_stream();
    for (int i = 0; i < 3; i++) {
        CHECK(cuLaunchKernel(gather, count / GATHER_THREADS, 1, 1, GATHER_THREADS, 1, 1, 0, stream,
                             arguments, NULL));
    }
    CHECK(cuMemcpyAsync((CUdeviceptr)results, output, bytes, stream));
    CHECK(cuStreamSynchronize(stream));
    for (int i = 0; i < count; i++) EXPECT(results[i] == factor * values[i]);
    puts("right");
}
