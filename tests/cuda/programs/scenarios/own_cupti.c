// Programs that use CUPTI themselves.

#include <cupti.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../harness/c/launcher.h"
#include "../support.h"

// The other scenarios must not have CUPTI loaded, so the program does not link to it.
static void *find(const char *name) {
    void *library = dlopen(getenv("OWN_CUPTI"), RTLD_NOW);
    EXPECT(library);
    return dlsym(library, name);
}
#define CUPTI(name) ((__typeof__(&name))find(#name))

static atomic_int kernels, calls;

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(*size = 65536);
    *most_records = 0;
}

// Like PyTorch's, it skips a buffer that it did not lend.
static void count(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream;
    if (size != 65536) return;
    CUpti_Activity *record = NULL;
    while (CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record) == CUPTI_SUCCESS) {
        kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    }
    free(buffer);
}

static uint64_t own_clock(void) {
    static atomic_uint ticks;
    return ++ticks;
}

static void take_over(CUpti_ActivityKind kind) {
    CHECK(CUPTI(cuptiActivityFlushAll)(0));
    CHECK(CUPTI(cuptiActivityRegisterTimestampCallback)(own_clock));
    CHECK(CUPTI(cuptiActivityRegisterCallbacks)(lend, count));
    CHECK(CUPTI(cuptiActivityEnable)(kind));
}

// Does as `torch.profiler` does, and prints how many kernels it got.
SCENARIO(own_profiler) {
    use_device(0);
    launch(KERNEL("before", .ns = 1000), NULL, 3);
    take_over(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    launch(KERNEL("profiled", .ns = 1000), NULL, 4);
    CHECK(CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    CHECK(CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    printf("%d\n", kernels);
}

// A profiler that finalizes CUPTI as it stops frees the names in records that were delivered.
SCENARIO(names_freed) {
    static char name[] = "work";
    use_device(0);
    launch(KERNEL(name, .ns = 1000), NULL, 3);
    CHECK(CUPTI(cuptiActivityFlushAll)(0));
    strcpy(name, "gone");
}

static void count_call(void *own, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                       const void *data) {
    (void)domain, (void)id, (void)data;
    ++*(atomic_int *)own;
}

static void watch_launches(CUpti_SubscriberHandle handle) {
    CHECK(CUPTI(cuptiEnableCallback)(1, handle, CUPTI_CB_DOMAIN_DRIVER_API,
                                     CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

static void subscribe(void) {
    CUpti_SubscriberHandle handle;
    CHECK(CUPTI(cuptiSubscribe)(&handle, count_call, &calls));
    watch_launches(handle);
}

SCENARIO(subscribes_first) {
    subscribe();
    use_device(0);
    launch(KERNEL("work", .ns = 1000), NULL, 3);
}

// Prints how many callbacks it got.
SCENARIO(subscribes_later) {
    use_device(0);
    launch(KERNEL("work", .ns = 1000), NULL, 3);
    subscribe();
    launch(KERNEL("work", .ns = 1000), NULL, 2);
    printf("%d\n", calls);
}

SCENARIO(subscribes_in_the_newest_way) {
    use_device(0);
    launch(KERNEL("work", .ns = 1000), NULL, 3);
#if CUDA_VERSION >= 13000
    CUpti_SubscriberHandle handle;
    CUpti_SubscriberParams options = {.structSize = sizeof options};
    CHECK(CUPTI(cuptiSubscribe_v2)(&handle, count_call, &calls, &options));
    watch_launches(handle);
#else
    subscribe();
#endif
    launch(KERNEL("work", .ns = 1000), NULL, 2);
    printf("%d\n", calls);
}

// A server whose own profiler is on. Prints how many kernels that got.
SCENARIO(profiling_server) {
    use_device(0);
    subscribe();
    take_over(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    serve();
    CHECK(CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    printf("%d kernels\n", kernels);
}
