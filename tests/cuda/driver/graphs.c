// Building, instantiating and running graphs. Of the nodes that could run next, the newest does,
// so that a missing edge shows.

#include "graph.h"

void (*mock_node_observer)(CUgraphNode node, CUgraphNode original);
void (*mock_announcer)(const char *function, void *arguments, const CUresult *result);

uint64_t mock_node_id(CUgraphNode node) {
    return node->id;
}

void add_edge(CUgraphNode from, CUgraphNode to) {
    require(from && from->graph == to->graph, "a node follows one that is not in its graph");
    for (size_t i = 0; i < to->count; i++) require(to->after[i] != from, "an edge is added twice");
    CUgraphNode *after = realloc(to->after, (to->count + 1) * sizeof *after);
    require(after, "out of memory");
    after[to->count++] = from;
    to->after = after;
}

static CUgraphNode append(CUgraph graph, CUgraphNodeType type, CUgraphNode original) {
    static _Atomic uint64_t ids = 1000;
    CUgraphNode node = new_object(sizeof *node);
    *node =
        (struct CUgraphNode_st){type, ++ids, graph, .previous = graph->last, .original = original};
    *(graph->last ? &graph->last->next : &graph->first) = node;
    graph->last = node;
    if (mock_node_observer) mock_node_observer(node, original);
    return node;
}

CUgraphNode add_node(CUgraph graph, CUgraphNodeType type, const CUgraphNode *after, size_t count) {
    CUgraphNode node = append(graph, type, NULL);
    for (size_t i = 0; i < count; i++) add_edge(after[i], node);
    return node;
}

void set_call(CUgraphNode node, const Call *call) {
    node->call = *call;
    const Kernel *code = call->function ? call->function->code : NULL;
    if (!code) return;
    node->launch = new_launch(call->function, call->grid[0], call->block[0], call->arguments);
    for (size_t i = 0; i < MOST_PARAMETERS && code->sizes[i]; i++) {
        node->arguments[i] = node->launch.parameters + parameter_offset(code, i);
    }
    node->call.arguments = node->arguments;
}

void set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *p) {
    require(node->type == CU_GRAPH_NODE_TYPE_KERNEL, "that is not a kernel's node");
    set_call(node,
             &(Call){LAUNCH, .function = p->func, .grid = {p->gridDimX, p->gridDimY, p->gridDimZ},
                     .block = {p->blockDimX, p->blockDimY, p->blockDimZ},
                     .shared_bytes = p->sharedMemBytes, .arguments = p->kernelParams});
}

void capture_call(const Call *call) {
    CUstream stream = call->stream;
    CUgraphNodeType type = call->function ? CU_GRAPH_NODE_TYPE_KERNEL : CU_GRAPH_NODE_TYPE_MEMCPY;
    stream->last_node =
        add_node(stream->graph, type, &stream->last_node, stream->last_node != NULL);
    set_call(stream->last_node, call);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    (void)mode;
    stream->is_capturing = true;
    stream->last_node = NULL;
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
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    while (graph->first) {
        CUgraphNode node = graph->first;
        graph->first = node->next;
        if (node->inner) cuGraphDestroy(node->inner);
        free(node->after);
        // Whoever still uses it then fails.
        explicit_bzero(node, sizeof *node);
        free(node);
    }
    free(graph);
    return CUDA_SUCCESS;
}

CUgraph copy_graph(CUgraph graph) {
    CUgraph copy = new_object(sizeof *copy);
    for (CUgraphNode node = graph->first; node; node = node->next) {
        CUgraphNode twin = node->copy = append(copy, node->type, node);
        set_call(twin, &node->call);
        twin->fill = node->fill;
        twin->transfer = node->transfer;
        twin->inner = node->inner ? copy_graph(node->inner) : NULL;
    }
    for (CUgraphNode node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->count; i++) add_edge(node->after[i]->copy, node->copy);
    }
    return copy;
}

CUgraphNode find_copy(CUgraph copy, CUgraphNode original) {
    for (CUgraphNode node = copy->first; node; node = node->next) {
        CUgraphNode found = node->original == original ? node : NULL;
        if (!found && node->inner) found = find_copy(node->inner, original);
        if (found) return found;
    }
    return NULL;
}

CUresult cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                             size_t count) {
    *node = add_node(graph, CU_GRAPH_NODE_TYPE_EMPTY, after, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *launch) {
    *node = add_node(graph, CU_GRAPH_NODE_TYPE_KERNEL, after, count);
    set_kernel(*node, launch);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *fill,
                              CUcontext context) {
    require(context && fill->height == 1, "a fill has no context, or several rows");
    *node = add_node(graph, CU_GRAPH_NODE_TYPE_MEMSET, after, count);
    (*node)->fill = *fill;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext context) {
    require(context && copy->Height * copy->Depth == 1, "a copy has no context, or several rows");
    *node = add_node(graph, CU_GRAPH_NODE_TYPE_MEMCPY, after, count);
    (*node)->transfer = *copy;
    return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *executable, CUgraph graph) {
    *executable = new_object(sizeof **executable);
    (*executable)->built = copy_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
    uintptr_t given[] = {(uintptr_t)executable, (uintptr_t)graph, flags};
    ANNOUNCED("cuGraphInstantiateWithFlags", given, instantiate(executable, graph));
}

static CUresult set_in_executable(CUgraphExec executable, CUgraphNode node, const void *launch) {
    CUgraphNode copy = find_copy(executable->built, node);
    require(copy, "that node is not in the executable");
    set_kernel(copy, launch);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *launch) {
    const void *given[] = {executable, node, launch};
    ANNOUNCED("cuGraphExecKernelNodeSetParams_v2", given,
              set_in_executable(executable, node, given[2]));
}

static CUresult destroy(CUgraphExec executable) {
    cuGraphDestroy(executable->built);
    free(executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    const void *given[] = {executable};
    ANNOUNCED("cuGraphExecDestroy", given, destroy(executable));
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    return tell((Call){GRAPH_LAUNCH, .stream = stream, .graph = graph, .grid = {1, 1, 1},
                       .block = {1, 1, 1}});
}

typedef struct {
    void (*visit)(CUgraphNode node, const Call *call, void *data);
    void *data;
    unsigned number;
} Walk;

static void walk_from(CUgraphNode node, const Walk *walk) {
    if (node->last_visit == walk->number) return;
    node->last_visit = walk->number;
    for (size_t i = node->count; i-- > 0;) walk_from(node->after[i], walk);
    if (node->inner) mock_visit(node->inner, walk->visit, walk->data);
    if (!node->is_disabled) walk->visit(node, &node->call, walk->data);
}

void mock_visit(CUgraph graph, void (*visit)(CUgraphNode, const Call *, void *), void *data) {
    static atomic_uint walks;
    Walk walk = {visit, data, ++walks};
    for (CUgraphNode node = graph->last; node; node = node->previous) walk_from(node, &walk);
}

static void run_node(CUgraphNode node, const Call *call, void *data) {
    (void)call, (void)data;
    const CUDA_MEMSET_NODE_PARAMS *fill = &node->fill;
    const CUDA_MEMCPY3D *copy = &node->transfer;
    if (node->launch.function) run_launch(&node->launch);
    if (fill->width) fill_memory(fill->dst, fill->value, fill->elementSize, fill->width);
    if (copy->WidthInBytes) copy_memory(copy->dstDevice, copy->srcDevice, copy->WidthInBytes);
}

void run_graph(CUgraph graph) {
    mock_visit(graph, run_node, NULL);
}
