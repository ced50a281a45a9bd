// Known work on three streams and in a graph. `tests/clients/src/cuda/native.rs` has its figures.

#include <nvtx3/nvToolsExt.h>

#include "check.h"

constexpr int STREAMS = 3, LAUNCHES = 100, GRAPH_LAUNCHES = 50;
constexpr size_t BYTES = 1 << 20, WORDS = BYTES / sizeof(unsigned);

template <int AMOUNT>
__global__ void add(unsigned *words) {
    words[blockIdx.x * blockDim.x + threadIdx.x] += AMOUNT;
}

__global__ void reverse(unsigned *words) {
    __shared__ unsigned tile[256];
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    tile[thread] = words[block * 256 + thread];
    __syncthreads();
    words[block * 256 + thread] = tile[255 - thread];
}

static cudaGraphExec_t make_graph(cudaStream_t stream, unsigned *words) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    reverse<<<dim3(32, 8, 4), dim3(64, 4), 0, stream>>>(words);
    add<5><<<WORDS / 128, 128, 0, stream>>>(words);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    return executable;
}

int main() {
    cudaStream_t streams[STREAMS];
    unsigned *words[STREAMS], *gathered;
    static unsigned host[STREAMS * WORDS];
    CHECK(cudaMalloc(&gathered, sizeof host));
    for (int i = 0; i < STREAMS; i++) {
        CHECK(cudaStreamCreate(&streams[i]));
        CHECK(cudaMallocAsync(&words[i], BYTES, streams[i]));
        CHECK(cudaMemsetAsync(words[i], 0, BYTES, streams[i]));
    }
    cudaGraphExec_t graph = make_graph(streams[0], words[0]);

    nvtxRangePushA("outer");
    nvtxRangePushA("streams");
    for (int i = 0; i < STREAMS * LAUNCHES; i++) {
        add<3><<<WORDS / 256, 256, 0, streams[i % STREAMS]>>>(words[i % STREAMS]);
    }
    nvtxRangePop();
    nvtxRangePushA("graph");
    for (int i = 0; i < GRAPH_LAUNCHES; i++) CHECK(cudaGraphLaunch(graph, streams[0]));
    nvtxRangePop();
    nvtxRangePop();

    for (int i = 0; i < STREAMS; i++) {
        CHECK(
            cudaMemcpyAsync(gathered + i * WORDS, words[i], BYTES, cudaMemcpyDefault, streams[i]));
        CHECK(cudaFreeAsync(words[i], streams[i]));
    }
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(host, gathered, sizeof host, cudaMemcpyDefault));
    CHECK(cudaFree(gathered));
    for (size_t i = 0; i < STREAMS * WORDS; i++) {
        if (host[i] != 3 * LAUNCHES + (i < WORDS ? 5 * GRAPH_LAUNCHES : 0)) {
            fprintf(stderr, "word %zu is wrong: %u\n", i, host[i]);
            return 1;
        }
    }
}
