// One computation, launched in many ways. Its arrays lie in a pool, as a framework's do.
//
// `y` starts at 1 and `x` is 1. A round is three steps `y = y * factor + x`, with the factors 2, 3
// and 4. Each scenario runs two rounds and prints `y`, which is 1001. Its fifth step makes 250
// of 83.

#include <stdio.h>

#include "../support.h"

#if CUDA_VERSION >= 13000

enum { COUNT = 1000, THREADS = 100, POOL_BYTES = 3 << 20, OTHER_COUNT = 3000 };

static CUfunction function;
static CUdeviceptr y, x, other;
static CUstream stream;

// It points into itself.
typedef struct {
    CUdeviceptr y;
    float factor;
    int count;
    void *arguments[4];
    CUDA_KERNEL_NODE_PARAMS node;
} Step;

static const CUDA_KERNEL_NODE_PARAMS *step_on(CUdeviceptr array, float factor, int count) {
    static Step step;
    step = (Step){array,
                  factor,
                  count,
                  {&step.y, &x, &step.factor, &step.count},
                  {function, count / THREADS, 1, 1, THREADS, 1, 1, .kernelParams = step.arguments}};
    return &step.node;
}

static void begin(void) {
    use_device(0);
    CHECK(cuModuleGetFunction(&function, load_module(), "_Z4stepPfPKffi"));
    CUdeviceptr pool;
    CHECK(cuMemAlloc(&pool, POOL_BYTES));
    uint32_t bits = 1;
    for (size_t i = 0; i < POOL_BYTES / 4; i++)
        ((uint32_t *)pool)[i] = bits = bits * 1664525 + 1013904223;
    x = pool + (64 << 10);
    y = pool + (1 << 20);
    other = pool + (2 << 20);
    for (int i = 0; i < OTHER_COUNT; i++)
        ((float *)x)[i] = ((float *)y)[i] = ((float *)other)[i] = 1;
    // A pointer that some earlier tensor has left behind.
    *(CUdeviceptr *)pool = x + 400;
    stream = new_stream();
}

static void end(void) {
    CHECK(cuStreamSynchronize(stream));
    printf("%g %g\n", ((float *)y)[0], ((float *)y)[COUNT - 1]);
}

static void launch_step(CUdeviceptr array, float factor, int count) {
    const CUDA_KERNEL_NODE_PARAMS *it = step_on(array, factor, count);
    CHECK(cuLaunchKernel(function, it->gridDimX, 1, 1, THREADS, 1, 1, 0, stream, it->kernelParams,
                         NULL));
}

static CUgraph new_graph(void) {
    CUgraph graph;
    CHECK(cuGraphCreate(&graph, 0));
    return graph;
}

static CUgraphNode add_step(CUgraph graph, CUgraphNode after, float factor) {
    CUgraphNode node;
    CHECK(cuGraphAddKernelNode(&node, graph, &after, after != NULL, step_on(y, factor, COUNT)));
    return node;
}

static CUgraph round_with(float middle_factor, CUgraphNode *middle) {
    CUgraph graph = new_graph();
    *middle = add_step(graph, add_step(graph, NULL, 2), middle_factor);
    add_step(graph, *middle, 4);
    return graph;
}

static CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec executable;
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

static void run_rounds(CUgraphExec executable) {
    for (int round = 0; round < 2; round++) CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuGraphExecDestroy(executable));
    end();
}

SCENARIO(steps_on_a_stream) {
    begin();
    for (int step = 0; step < 6; step++) launch_step(y, 2 + step % 3, COUNT);
    launch_step(other, 2, OTHER_COUNT);
    end();
}

static void record_middle(void) {
    launch_step(y, 3, COUNT);
}

// As PyTorch does, it destroys the graph once that is instantiated.
SCENARIO(steps_recorded) {
    begin();
    CUgraph graph;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_step(y, 2, COUNT);
    record_middle();
    launch_step(y, 4, COUNT);
    CHECK(cuStreamEndCapture(stream, &graph));
    CUgraphExec executable = instantiate(graph);
    CHECK(cuGraphDestroy(graph));
    run_rounds(executable);
}

SCENARIO(steps_cloned) {
    begin();
    CUgraphNode middle;
    CUgraph clone;
    CHECK(cuGraphClone(&clone, round_with(3, &middle)));
    run_rounds(instantiate(clone));
}

SCENARIO(steps_updated) {
    begin();
    CUgraphNode middle;
    CUgraphExec executable = instantiate(round_with(9, &middle));
    CHECK(cuGraphExecUpdate(executable, round_with(3, &middle), &(CUgraphExecUpdateResultInfo){0}));
    run_rounds(executable);
}

// It names a node of the first graph after an update from a second, and reads that node back.
SCENARIO(steps_set) {
    begin();
    CUgraphNode middle, unused;
    CUgraphExec executable = instantiate(round_with(9, &middle));
    CHECK(cuGraphExecUpdate(executable, round_with(8, &unused), &(CUgraphExecUpdateResultInfo){0}));
    CUDA_KERNEL_NODE_PARAMS found;
    CHECK(cuGraphKernelNodeGetParams(middle, &found));
    EXPECT(found.func == function && *(float *)found.kernelParams[2] == 9);
    CHECK(cuGraphExecKernelNodeSetParams(executable, middle, step_on(y, 3, COUNT)));
    run_rounds(executable);
}

// The nodes on either side of the disabled one must keep their order.
SCENARIO(steps_disabled) {
    begin();
    CUgraph graph = new_graph();
    CUgraphNode disabled = add_step(graph, add_step(graph, NULL, 2), 7);
    add_step(graph, add_step(graph, disabled, 3), 4);
    CUgraphExec executable = instantiate(graph);
    CHECK(cuGraphNodeSetEnabled(executable, disabled, false));
    run_rounds(executable);
}

SCENARIO(steps_nested) {
    begin();
    CUgraph graph = new_graph(), children[] = {new_graph(), new_graph()};
    add_step(children[0], NULL, 9);
    add_step(children[1], NULL, 3);
    CUgraphNode first = add_step(graph, NULL, 2), child;
    CHECK(cuGraphAddChildGraphNode(&child, graph, &first, 1, children[0]));
    add_step(graph, child, 4);
    CUgraphExec executable = instantiate(graph);
    CHECK(cuGraphExecChildGraphNodeSetParams(executable, child, children[1]));
    run_rounds(executable);
}

// A branch clears another array of the pool, while the steps run.
static void add_branch(CUgraph graph, CUgraphNode after) {
    CUcontext context;
    CUgraphNode node;
    CHECK(cuCtxGetCurrent(&context));
    CUDA_MEMSET_NODE_PARAMS fill = {other, .elementSize = 4, .width = OTHER_COUNT, .height = 1};
    CHECK(cuGraphAddMemsetNode(&node, graph, &after, after != NULL, &fill, context));
}

SCENARIO(steps_with_branches) {
    begin();
    CUgraphNode middle;
    CUgraph graph = round_with(3, &middle);
    add_branch(graph, NULL);
    add_branch(graph, middle);
    run_rounds(instantiate(graph));
    EXPECT(((float *)other)[0] == 0);
}

static CUgraph add_conditional(CUgraph graph, CUgraphNode after, CUgraphNode *node) {
    CUgraphNodeParams conditional = {CU_GRAPH_NODE_TYPE_CONDITIONAL, .conditional.size = 1};
    CHECK(cuGraphAddNode(node, graph, &after, NULL, after != NULL, &conditional));
    return conditional.conditional.phGraph_out[0];
}

// The program must find its graph as it was, and can still update it.
SCENARIO(steps_beside_a_conditional) {
    begin();
    CUgraphNode middle, conditional;
    CUgraph graphs[] = {round_with(9, &middle), NULL};
    add_branch(add_conditional(graphs[0], middle, &conditional), NULL);
    graphs[1] = round_with(3, &middle);
    add_branch(add_conditional(graphs[1], middle, &conditional), NULL);
    CUgraphExec executable = instantiate(graphs[0]);
    CHECK(cuGraphExecUpdate(executable, graphs[1], &(CUgraphExecUpdateResultInfo){0}));
    size_t count;
    CHECK(cuGraphGetNodes(graphs[0], NULL, &count));
    EXPECT(count == 4);
    run_rounds(executable);
}

SCENARIO(steps_in_a_conditional) {
    begin();
    CUgraphNode conditional;
    CUgraph graph = new_graph(), body = add_conditional(graph, NULL, &conditional);
    add_step(body, add_step(body, add_step(body, NULL, 2), 3), 4);
    run_rounds(instantiate(graph));
}

// `x` belongs to the graph, which fills it.
SCENARIO(steps_allocating) {
    begin();
    CUgraph graph = new_graph();
    CUgraphNode node;
    CUcontext context;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = 4 * COUNT};
    CHECK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation));
    x = allocation.dptr;
    CHECK(cuCtxGetCurrent(&context));
    CUgraphNode allocated = node;
    CUDA_MEMSET_NODE_PARAMS ones = {x, .value = 0x3f800000, .elementSize = 4, .width = COUNT,
                                    .height = 1};
    CHECK(cuGraphAddMemsetNode(&node, graph, &allocated, 1, &ones, context));
    add_step(graph, add_step(graph, add_step(graph, node, 2), 3), 4);
    CUgraphExec executable = instantiate(graph);
    CHECK(cuGraphExecUpdate(executable, graph, &(CUgraphExecUpdateResultInfo){0}));
    run_rounds(executable);
}

#endif
