#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

CUcontext use_device(int device) {
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    return context;
}

CUstream new_stream(void) {
    CUstream stream;
    CHECK(cuStreamCreate(&stream, 0));
    return stream;
}

CUmodule load_module(void) {
    static _Alignas(8) char image[1 << 18];
    const char *path = getenv("CUBIN");
    FILE *file = path ? fopen(path, "rb") : NULL;
    EXPECT(file && fread(image, 1, sizeof image, file) && feof(file) && fclose(file) == 0);
    CUmodule module;
    CHECK(cuModuleLoadData(&module, image));
    return module;
}

void launch(CUfunction kernel, CUstream stream, int times) {
    for (int i = 0; i < times; i++) {
        CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    }
}

void pause_ms(int ms) {
    usleep(ms * 1000);
}
