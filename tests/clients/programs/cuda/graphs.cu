// Runs `advance, bump, advance` three times from a graph of the kind that its argument names, and
// prints the result. `advance` is `y = y * factor + 1`, and the last round has the factor 3 if the
// kind changes its graph, and otherwise 2. It needs compute capability 9.0.

#include <string>

#include "advance.cu"
#include "check.h"

const int BLOCKS = 64, THREADS = 256, BYTES = BLOCKS * THREADS * sizeof(float);

// It lets the next kernel start, and writes late, so a capture that does not wait sees old values.
__global__ void bump(float *y) {
    asm volatile("griddepcontrol.launch_dependents;");
    __nanosleep(200000);
    y[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

static float *y, *other;
static cudaStream_t stream, side;
static std::string kind;

static void launch_advance(cudaStream_t on, float *values, float factor) {
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = kind == "dependent";
    cudaLaunchConfig_t config = {BLOCKS, THREADS, 0, on, &early, 1};
    CHECK(cudaLaunchKernelEx(&config, advance, values, factor));
}

static void join(cudaStream_t later, cudaStream_t earlier) {
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, earlier));
    CHECK(cudaStreamWaitEvent(later, event));
}

static cudaGraph_t recorded(float factor) {
    float *values = y;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (kind == "allocating") {
        CHECK(cudaMallocAsync(&values, BYTES, stream));
        CHECK(cudaMemcpyAsync(values, y, BYTES, cudaMemcpyDefault, stream));
    }
    if (kind == "branches") {
        join(side, stream);
        bump<<<BLOCKS, THREADS, 0, side>>>(other);
    }
    launch_advance(stream, values, factor);
    bump<<<BLOCKS, THREADS, 0, stream>>>(values);
    launch_advance(stream, values, factor);
    if (kind == "branches") join(stream, side);
    if (kind == "allocating") {
        CHECK(cudaMemcpyAsync(y, values, BYTES, cudaMemcpyDefault, stream));
        CHECK(cudaFreeAsync(values, stream));
    }
    cudaGraph_t graph;
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static float node_factor = 2;
static void *arguments[] = {&y, &node_factor};
static cudaGraphNode_t nodes[3];

static cudaKernelNodeParams parameters(int position) {
    return {position == 1 ? (void *)bump : (void *)advance, BLOCKS, THREADS, 0, arguments};
}

static void build(cudaGraph_t graph) {
    for (int position = 0; position < 3; position++) {
        cudaKernelNodeParams kernel = parameters(position);
        const cudaGraphNode_t *before = position ? &nodes[position - 1] : nullptr;
        CHECK(cudaGraphAddKernelNode(&nodes[position], graph, before, position > 0, &kernel));
    }
}

// Adds a conditional node that is always taken, and returns its body.
static cudaGraph_t conditional(cudaGraph_t graph) {
    cudaGraphNodeParams node = {cudaGraphNodeTypeConditional};
    CHECK(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    node.conditional.type = cudaGraphCondTypeIf;
    node.conditional.size = 1;
    cudaGraphNode_t added;
    CHECK(cudaGraphAddNode(&added, graph, nullptr, nullptr, 0, &node));
    return node.conditional.phGraph_out[0];
}

static cudaGraph_t make() {
    cudaGraph_t graph;
    cudaGraphNode_t added;
    CHECK(cudaGraphCreate(&graph, 0));
    if (kind == "built" || kind == "set") {
        build(graph);
    } else if (kind == "beside_a_conditional") {
        CHECK(cudaGraphAddEmptyNode(&added, conditional(graph), nullptr, 0));
        build(graph);
    } else if (kind == "in_a_conditional") {
        build(conditional(graph));
    } else if (kind == "nested") {
        CHECK(cudaGraphAddChildGraphNode(&added, graph, nullptr, 0, recorded(2)));
    } else if (kind == "cloned") {
        CHECK(cudaGraphClone(&graph, recorded(2)));
    } else {
        graph = recorded(2);
    }
    return graph;
}

int main(int, char **argv) {
    kind = argv[1];
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamCreate(&side));
    CHECK(cudaMalloc(&y, BYTES));
    CHECK(cudaMalloc(&other, BYTES));
    CHECK(cudaMemset(y, 0, BYTES));
    cudaGraph_t graph = make();
    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph));
    if (kind != "set") CHECK(cudaGraphDestroy(graph));
    for (int round = 0; round < 3; round++) {
        if (round == 2 && kind == "updated") {
            cudaGraphExecUpdateResultInfo result;
            CHECK(cudaGraphExecUpdate(executable, recorded(3), &result));
        }
        for (int position : {0, 2}) {
            if (round != 2 || kind != "set") break;
            node_factor = 3;
            cudaKernelNodeParams kernel = parameters(position);
            CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[position], &kernel));
        }
        CHECK(cudaGraphLaunch(executable, stream));
    }
    float last;
    CHECK(cudaMemcpy(&last, y + BLOCKS * THREADS - 1, sizeof last, cudaMemcpyDefault));
    printf("%.0f\n", last);
}
