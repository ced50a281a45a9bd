// Prints the wall time of a tiny kernel in microseconds, on a `stream` or as the node of a `graph`.

#include <chrono>
#include <string_view>

#include "check.h"
#include "turns.h"

// A batch outlasts a profiler's flushing period, so that a median cannot hide the flushes.
constexpr int TURNS = 6, LAUNCHES = 20000, NODES = 1000, GRAPH_LAUNCHES = 100;
// Equal graphs differ in speed with where the driver puts them, so a batch uses several.
constexpr int GRAPHS = 10;

__global__ void tiny(float *values) {
    values[threadIdx.x] = values[threadIdx.x] * 0.5f + 1;
}

template <typename Launch>
static void measure(int launches, int kernels_each, Launch launch) {
    auto run_batch = [&] {
        for (int i = 0; i < launches; i++) launch(i);
        CHECK(cudaDeviceSynchronize());
    };
    // A profiler may start its threads only now, and they must not inherit the core of the turns.
    run_batch();
    printf("{\"kernels\":%d,\"us\":[", (1 + 2 * TURNS) * launches * kernels_each);
    for (int turn = 0; turn < TURNS; turn++) {
        wait_for_turn();
        // This gives a profiler the records to work on that it has in a long run.
        run_batch();
        auto start = std::chrono::steady_clock::now();
        run_batch();
        std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
        printf("%s%f", turn > 0 ? "," : "", time.count() / launches / kernels_each);
    }
    puts("]}");
    fflush(stdout);
    end_turns();
}

int main(int count, char **arguments) {
    float *values;
    cudaStream_t stream;
    CHECK(cudaMalloc(&values, 256 * sizeof(float)));
    CHECK(cudaStreamCreate(&stream));
    auto launch = [&](int) { tiny<<<1, 256, 0, stream>>>(values); };
    if (count < 2 || std::string_view(arguments[1]) != "graph") {
        measure(LAUNCHES, 1, launch);
        return 0;
    }

    cudaGraph_t graph;
    cudaGraphExec_t executables[GRAPHS];
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < NODES; i++) launch(i);
    CHECK(cudaStreamEndCapture(stream, &graph));
    for (auto &executable : executables) CHECK(cudaGraphInstantiate(&executable, graph, 0));
    measure(GRAPH_LAUNCHES, NODES, [&](int i) {
        CHECK(cudaGraphLaunch(executables[i * GRAPHS / GRAPH_LAUNCHES], stream));
    });
}
