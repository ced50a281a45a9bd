// NVTX ranges, through NVIDIA's own headers.

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include "../support.h"

static struct CUfunc_st work = {.symbol = "work", .ns = 1000};

SCENARIO(nested_ranges) {
    use_device(0);
    launch(&work, NULL, 1);
    nvtxRangePushA("step");
    launch(&work, NULL, 2);
    for (int i = 0; i < 2; i++) {
        nvtxRangePushA("layer");
        launch(&work, NULL, 4);
        nvtxRangePop();
    }
    nvtxRangePushW(L"graph");
    CHECK(cuGraphLaunch(&(struct CUgraphExec_st){.count = 2, .nodes = (CUfunction[]){&work, &work}},
                        NULL));
    nvtxRangePop();
    nvtxRangePop();
    launch(&work, NULL, 1);
}

SCENARIO(range_before_cuda) {
    nvtxRangePop();
    nvtxRangePushA("main");
    use_device(0);
    launch(&work, NULL, 3);
}

SCENARIO(domain_ranges) {
    use_device(0);
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    range.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxDomainRangePushEx(domain, &range);
    launch(&work, NULL, 2);
    nvtxDomainRangePop(domain);
    range.messageType = NVTX_MESSAGE_TYPE_ASCII;
    range.message.ascii = "plain";
    nvtxRangePushEx(&range);
    launch(&work, NULL, 3);
    nvtxRangePop();
}

static void *launch_in_own_range(void *stream) {
    use_device(0);
    launch(&work, stream, 1);
    nvtxRangePushA("worker");
    launch(&work, stream, 4);
    nvtxRangePop();
    return NULL;
}

SCENARIO(ranges_of_threads) {
    use_device(0);
    nvtxRangePushA("main");
    pthread_t worker;
    CHECK(pthread_create(&worker, NULL, launch_in_own_range, new_stream()));
    CHECK(pthread_join(worker, NULL));
    launch(&work, NULL, 2);
    nvtxRangePop();
}

static void *leave_range_open(void *stream) {
    use_device(0);
    nvtxRangePushA("left open");
    launch(&work, stream, 1);
    return NULL;
}

static void *launch_two(void *stream) {
    use_device(0);
    launch(&work, stream, 2);
    return NULL;
}

// The second thread gets the stack of the first, and so its `pthread_t`.
SCENARIO(range_of_an_ended_thread) {
    use_device(0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, leave_range_open, NULL));
    CHECK(pthread_join(thread, NULL));
    CHECK(pthread_create(&thread, NULL, launch_two, NULL));
    CHECK(pthread_join(thread, NULL));
}

SCENARIO(first_ranges_at_once) {
    use_device(0);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        CHECK(pthread_create(&threads[i], NULL, leave_range_open, new_stream()));
    }
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL));
}

// While its kernel runs, it polls more often than the probe remembers launches.
SCENARIO(polling) {
    use_device(0);
    nvtxRangePushA("step");
    launch(KERNEL("work", .ns = 1000, .fate = ENDS_WHEN_AWAITED), NULL, 1);
    nvtxRangePop();
    for (int i = 0; i < 200000; i++) CHECK(cuStreamQuery(NULL));
    CHECK(cuStreamSynchronize(NULL));
}
