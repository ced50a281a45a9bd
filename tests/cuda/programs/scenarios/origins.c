// Work whose origin is not simply the call that launches it.

#include <nvtx3/nvToolsExt.h>

#include "../support.h"

CUresult cuProfilerStart(void), cuProfilerStop(void);

static struct CUfunc_st work = {.symbol = "work", .ns = 1000};
static CUdeviceptr memory;

static void attention(CUstream stream) {
    nvtxRangePushA("attention");
    launch(&work, stream, 2);
    CHECK(cuMemsetD8Async(memory, 0, 64, stream));
    nvtxRangePop();
}

static void head(CUstream stream) {
    launch(&work, stream, 1);
    CHECK(cuMemcpyHtoDAsync(memory, "", 1, stream));
    CHECK(cuMemcpyPeerAsync(memory, NULL, memory + 32, NULL, 8, stream));
}

static CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec executable;
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

static void replay(CUgraphExec executable) {
    nvtxRangePushA("step");
    for (int i = 0; i < 5; i++) CHECK(cuGraphLaunch(executable, NULL));
    nvtxRangePop();
}

// As a server does, it builds its graph before any profiling starts.
SCENARIO(captured_graph) {
    use_device(0);
    CHECK(cuMemAlloc(&memory, 64));
    CUstream stream = new_stream();
    CUgraph graph;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    attention(stream);
    head(stream);
    CHECK(cuStreamEndCapture(stream, &graph));
    CUgraphExec executable = instantiate(graph);
    CHECK(cuProfilerStart());
    replay(executable);
}

// Stretch N launches 2 to the N times, and the odd ones are profiled.
SCENARIO(profiled_stretches) {
    use_device(0);
    for (int stretch = 0; stretch < 5; stretch++) {
        launch(&work, NULL, 1 << stretch);
        CHECK(stretch % 2 ? cuProfilerStop() : cuProfilerStart());
    }
}

// The graph's second launch has not ended when the pause begins.
SCENARIO(paused_during_a_graph) {
    use_device(0);
    CUstream stream = new_stream();
    CHECK(cuProfilerStart());
    CUfunction kernels[] = {&work, KERNEL("late", .ns = 1000ull * 1000 * 1000 * 60)};
    for (int i = 0; i < 2; i++) {
        CUgraph graph;
        CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        launch(kernels[i], stream, 1);
        CHECK(cuStreamEndCapture(stream, &graph));
        CHECK(cuGraphLaunch(instantiate(graph), stream));
        pause_ms(1);
    }
    CHECK(cuProfilerStop());
}

static void take_long(void) {
    pause_ms(1);
}

SCENARIO(lazy_loading) {
    use_device(0);
    launch(KERNEL("first", .ns = 1000, .while_launching = take_long, .loads_lazily = true), NULL,
           1);
    launch(KERNEL("held_up", .ns = 1000, .while_launching = take_long), NULL, 1);
}
