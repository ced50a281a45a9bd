// Programs that meet a tool: with labels, and with a queue that the tool will not give up.

#include <dlfcn.h>
#include <pthread.h>

#include "../support.h"

static int (*push)(const char *), (*pop)(void);
static Stream *stream;
static Kernel kernel;

static void *dispatch_unlabelled(void *) {
    DISPATCH(stream, kernel, 1 * US);
    return NULL;
}

SCENARIO(ranges) {
    open_runtime();
    void *roctx = dlopen("libroctx64.so.4", RTLD_NOW);
    EXPECT(roctx);
    push = dlsym(roctx, "roctxRangePushA");
    pop = dlsym(roctx, "roctxRangePop");
    push("too early");
    stream = open_stream(gpus[0], 64);
    kernel = load_kernel(gpus[0], "kernel.kd");
    pop();
    for (int step = 0; step < 2; step++) {
        push("step");
        DISPATCH(stream, kernel, 1 * US);
        push("attention");
        DISPATCH(stream, kernel, 1 * US);
        pop();
        pop();
    }
    push("of this thread");
    pthread_t other;
    CHECK(pthread_create(&other, NULL, dispatch_unlabelled, NULL));
    CHECK(pthread_join(other, NULL));
    drain(stream, 5);
    CHECK(hsa_shut_down());
}

// It must run under the example that reads counters.
SCENARIO(counted_kernels) {
    enum { RESOURCE_BUSY = 46 };
    open_runtime();
    kernel = load_kernel(gpus[0], "counted.kd");
    stream = open_stream(gpus[0], 64);
    hsa_signal_t gate = add_gate(stream);
    for (int i = 0; i < 5; i++) DISPATCH(stream, kernel, 1 * US);
    EXPECT((int)hsa_queue_destroy(stream->queue) == RESOURCE_BUSY);
    hsa_signal_store_screlease(gate, 0);
    drain(stream, 5);
    close_stream(stream);

    // By now the tool has gone.
    stream = open_stream(gpus[0], 64);
    DISPATCH(stream, kernel, 1 * US);
    drain(stream, 1);
    close_stream(stream);
    CHECK(hsa_shut_down());
}

static _Atomic bool has_opened;

// The gate opens after the default wait for unfinished work, and within the example's.
static void *open_late(void *gate) {
    pause_ns(2500ull * MS);
    has_opened = true;
    hsa_signal_store_screlease(*(hsa_signal_t *)gate, 0);
    return NULL;
}

// It must run under that example too.
SCENARIO(shut_down_while_counting) {
    open_runtime();
    stream = open_stream(gpus[0], 64);
    hsa_signal_t gate = add_gate(stream);
    DISPATCH(stream, load_kernel(gpus[0], "late.kd"), 1 * US);
    pthread_t opener;
    CHECK(pthread_create(&opener, NULL, open_late, &gate));
    CHECK(hsa_shut_down());
    EXPECT(has_opened);
    CHECK(pthread_join(opener, NULL));
}
