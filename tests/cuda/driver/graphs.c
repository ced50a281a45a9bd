// Graphs. A node can follow only earlier ones, so they run in the order in which they were added.

#include "parts.h"

struct CUgraphNode_st {
    // At most one of these three is set.
    Launch launch;
    CUDA_MEMSET_NODE_PARAMS fill;
    CUDA_MEMCPY3D copy;
    CUgraphNode next;
};

struct CUgraph_st {
    CUgraphNode first, *end;
    Captured *captured;
};

void (*mock_node_observer)(Captured *node, Captured *original);

static void append(Captured **list, const Call *call, Captured *original) {
    while (*list) list = &(*list)->next;
    *list = new_object(sizeof **list);
    (*list)->call = *call;
    if (mock_node_observer) mock_node_observer(*list, original);
}

void capture_call(const Call *call) {
    append(&call->stream->graph->captured, call, NULL);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    (void)mode;
    stream->is_capturing = true;
    return cuGraphCreate(&stream->graph, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    stream->is_capturing = false;
    *graph = stream->graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    (void)flags;
    *graph = new_object(sizeof **graph);
    (*graph)->end = &(*graph)->first;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    while (graph->first) {
        CUgraphNode node = graph->first;
        graph->first = node->next;
        free(node);
    }
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                             size_t count) {
    for (size_t i = 0; i < count; i++) require(after[i], "a node follows a null one");
    *graph->end = *node = new_object(sizeof **node);
    graph->end = &(*node)->next;
    return CUDA_SUCCESS;
}

static Launch launch_of(const CUDA_KERNEL_NODE_PARAMS *p) {
    return new_launch(p->func, p->gridDimX, p->blockDimX, p->kernelParams);
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *launch) {
    CUresult status = cuGraphAddEmptyNode(node, graph, after, count);
    (*node)->launch = launch_of(launch);
    return status;
}

CUresult cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *fill,
                              CUcontext context) {
    require(context && fill->height == 1, "a fill has no context, or several rows");
    CUresult status = cuGraphAddEmptyNode(node, graph, after, count);
    (*node)->fill = *fill;
    return status;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext context) {
    require(context && copy->Height * copy->Depth == 1, "a copy has no context, or several rows");
    CUresult status = cuGraphAddEmptyNode(node, graph, after, count);
    (*node)->copy = *copy;
    return status;
}

// The executable shares the graph's nodes, so the graph must outlive it.
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
    (void)flags;
    *executable = new_object(sizeof **executable);
    (*executable)->built = graph;
    for (Captured *node = graph->captured; node; node = node->next) {
        append(&(*executable)->captured, &node->call, node);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *launch) {
    require(executable->built && node->launch.function, "that is not a kernel's node");
    node->launch = launch_of(launch);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    free(executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    return tell((Call){GRAPH_LAUNCH, .stream = stream, .graph = graph, .grid = {1, 1, 1},
                       .block = {1, 1, 1}});
}

void run_graph(CUgraph graph) {
    for (CUgraphNode node = graph->first; node; node = node->next) {
        const CUDA_MEMSET_NODE_PARAMS *fill = &node->fill;
        const CUDA_MEMCPY3D *copy = &node->copy;
        if (node->launch.function) run_launch(&node->launch);
        if (fill->width) fill_memory(fill->dst, fill->value, fill->elementSize, fill->width);
        if (copy->WidthInBytes) copy_memory(copy->dstDevice, copy->srcDevice, copy->WidthInBytes);
    }
}
