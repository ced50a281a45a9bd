#include "../../harness/c/launcher.h"

#include "support.h"

static Stream *stream;
static Kernel kernel;
static uint64_t launches;

void open_device(void) {
    open_runtime();
    stream = open_stream(gpus[0], MOST_IN_FLIGHT);
    kernel = load_kernel(gpus[0], "work.kd");
}

// The benchmark of stacks calls this alone.
void launch_without_waiting(void) {
    DISPATCH(stream, kernel, 1000);
    launches++;
}

void launch_and_wait(void) {
    launch_without_waiting();
    drain(stream, launches);
}
