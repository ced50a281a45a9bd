// Launches that `gpulap capture` must replay or refuse. It prints a sum of all their results.

#include <cooperative_groups.h>
#include <cuda.h>

#include "check.h"

#define ROUNDS 16
#include "gather.cu"

const int COUNT = 1 << 19, BYTES = COUNT * sizeof(unsigned), LARGE_SHARED_BYTES = 60 << 10;

__global__ void across_the_grid(unsigned *sums) {
    extern __shared__ unsigned kept[];
    unsigned &mine = kept[LARGE_SHARED_BYTES / 4 - 1 - threadIdx.x];
    mine = sums[(blockIdx.x + 1) % gridDim.x * blockDim.x + threadIdx.x];
    cooperative_groups::this_grid().sync();
    sums[blockIdx.x * blockDim.x + threadIdx.x] += mine;
}

__global__ void in_clusters(unsigned *sums) {
#if __CUDA_ARCH__ >= 900
    sums[blockIdx.x] += cooperative_groups::this_cluster().block_rank();
#endif
}

__global__ void in_a_graph(unsigned *sums) {
    sums[threadIdx.x]++;
}

__global__ void beside_a_graph(unsigned *sums) {
    sums[threadIdx.x] *= 3;
}

__global__ void textured(cudaTextureObject_t texture, unsigned *sums) {
    sums[threadIdx.x] += tex1Dfetch<unsigned>(texture, threadIdx.x);
}

// Two mappings in one reserved range, and an array that lies across both.
static unsigned *reserved() {
    const size_t piece = 2 << 20;
    CUmemAllocationProp kind = {};
    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start;
    CHECK((cudaError_t)cuMemAddressReserve(&start, 4 * piece, 0, 0, 0));
    for (size_t offset : {size_t(0), piece}) {
        CUmemGenericAllocationHandle memory;
        CHECK((cudaError_t)cuMemCreate(&memory, piece, &kind, 0));
        CHECK((cudaError_t)cuMemMap(start + offset, piece, 0, memory, 0));
    }
    CHECK((cudaError_t)cuMemSetAccess(start, 2 * piece, &access, 1));
    return (unsigned *)(start + piece / 2);
}

// A list of arrays, each allocated in another way.
static const Node *list(unsigned *scratch) {
    unsigned *arrays[5];
    CHECK(cudaMalloc(&arrays[0], BYTES));
    CHECK(cudaMallocAsync(&arrays[1], BYTES, 0));
    CHECK(cudaMallocManaged(&arrays[2], BYTES));
    CHECK(cudaMallocHost(&arrays[3], BYTES));
    arrays[4] = reserved();
    Node *first = nullptr;
    unsigned step = 1;
    for (unsigned *array : arrays) {
        for (int index = 0; index < COUNT; index++) scratch[index] = index % 251 * step;
        step += 2;
        CHECK(cudaMemcpy(array, scratch, BYTES, cudaMemcpyDefault));
        Node node = {first, array};
        CHECK(cudaMalloc(&first, sizeof node));
        CHECK(cudaMemcpy(first, &node, sizeof node, cudaMemcpyDefault));
    }
    return first;
}

static void with_attributes(unsigned *sums) {
    CHECK(cudaFuncSetAttribute(across_the_grid, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               LARGE_SHARED_BYTES));
    void *arguments[] = {&sums};
    CHECK(
        cudaLaunchCooperativeKernel((void *)across_the_grid, 8, 64, arguments, LARGE_SHARED_BYTES));

    int has_clusters;
    CHECK(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0));
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {4, 1, 1};
    cudaLaunchConfig_t config = {8, 1, 0, 0, &cluster, has_clusters ? 1u : 0u};
    CHECK(cudaLaunchKernelEx(&config, in_clusters, sums));
    CHECK(cudaDeviceSynchronize());
}

static void with_a_graph(unsigned *sums) {
    cudaStream_t recorded, live;
    CHECK(cudaStreamCreate(&recorded));
    CHECK(cudaStreamCreate(&live));
    CHECK(cudaStreamBeginCapture(recorded, cudaStreamCaptureModeGlobal));
    in_a_graph<<<1, 64, 0, recorded>>>(sums);
    beside_a_graph<<<1, 64, 0, live>>>(sums);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamEndCapture(recorded, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    CHECK(cudaGraphLaunch(executable, live));
    CHECK(cudaDeviceSynchronize());
}

static void with_a_texture(unsigned *sums) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {sums + 1024, cudaCreateChannelDesc<unsigned>(), 1024};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    textured<<<1, 64>>>(texture, sums);
}

int main() {
    unsigned *host = (unsigned *)malloc(BYTES), factors[] = {2, 3, 5, 7};
    Job job = {COUNT, list(host)};
    CHECK(cudaMalloc(&job.sums, BYTES));
    CHECK(cudaMemcpyToSymbol(weights, factors, sizeof factors));
    for (int launch = 0; launch < 3; launch++) {
        CHECK(cudaMemset(job.sums, 0, BYTES));
        gather<<<COUNT / 256, 256>>>(job);
    }
    with_attributes(job.sums);
    with_a_graph(job.sums);
    with_a_texture(job.sums);

    CHECK(cudaMemcpy(host, job.sums, BYTES, cudaMemcpyDefault));
    unsigned total;
    CHECK(cudaMemcpyFromSymbol(&total, launches, sizeof total));
    for (int index = 0; index < COUNT; index++) total = total * 31 + host[index];
    printf("%u\n", total);
}
