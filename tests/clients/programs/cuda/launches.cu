// Prints the wall time of a tiny kernel in microseconds, on a stream and as a graph's node.

#include <chrono>

#include "check.h"
#include "turns.h"

// A batch outlasts a profiler's flushing period, so that a median cannot hide the flushes.
constexpr int TURNS = 6, LAUNCHES = 20000, NODES = 1000, GRAPH_LAUNCHES = 100;

__global__ void tiny(float *values) {
    values[threadIdx.x] = values[threadIdx.x] * 0.5f + 1;
}

template <typename Launch>
static void run_batch(int launches, Launch launch) {
    for (int i = 0; i < launches; i++) launch();
    CHECK(cudaDeviceSynchronize());
}

template <typename Launch>
static void measure(int launches, int kernels_each, Launch launch) {
    for (int turn = 0; turn < TURNS; turn++) {
        wait_for_turn();
        // This gives a profiler the records to work on that it has in a long run.
        run_batch(launches, launch);
        auto start = std::chrono::steady_clock::now();
        run_batch(launches, launch);
        std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
        printf("%s%f", turn > 0 ? "," : "", time.count() / launches / kernels_each);
    }
}

int main() {
    float *values;
    cudaStream_t stream;
    CHECK(cudaMalloc(&values, 256 * sizeof(float)));
    CHECK(cudaStreamCreate(&stream));
    auto launch = [&] { tiny<<<1, 256, 0, stream>>>(values); };

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < NODES; i++) launch();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));

    // A profiler may start its threads only now, and they must not inherit the core of the turns.
    run_batch(LAUNCHES, launch);
    printf("{\"stream_us\":[");
    measure(LAUNCHES, 1, launch);
    printf("],\"graph_us\":[");
    measure(GRAPH_LAUNCHES, NODES, [&] { CHECK(cudaGraphLaunch(executable, stream)); });
    printf("],\"kernels\":%d}\n", LAUNCHES + 2 * TURNS * (LAUNCHES + GRAPH_LAUNCHES * NODES));
    end_turns();
}
