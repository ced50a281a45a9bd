#include "../../harness/c/launcher.h"

#include "support.h"

static Stream *stream;
static Kernel kernel;

void open_device(void) {
    open_runtime();
    stream = open_stream(gpus[0], 64);
    kernel = load_kernel(gpus[0], "work.kd");
}

void launch_and_wait(void) {
    static uint64_t launches;
    DISPATCH(stream, kernel, 1000);
    drain(stream, ++launches);
}
