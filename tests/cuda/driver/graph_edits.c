// Reading, cloning, nesting and updating graphs.

#include "graph.h"

#if CUDA_VERSION >= 13000

static bool has_node(CUgraph graph, CUgraphNodeType type) {
    for (CUgraphNode node = graph->first; node; node = node->next) {
        if (node->type == type) return true;
    }
    return false;
}

CUresult cuGraphClone(CUgraph *clone, CUgraph graph) {
    if (has_node(graph, CU_GRAPH_NODE_TYPE_MEM_ALLOC) ||
        has_node(graph, CU_GRAPH_NODE_TYPE_CONDITIONAL)) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    *clone = copy_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeFindInClone(CUgraphNode *found, CUgraphNode node, CUgraph clone) {
    *found = find_copy(clone, node);
    return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    size_t found = 0;
    for (CUgraphNode node = graph->first; node; node = node->next, found++) {
        if (nodes && found < *count) nodes[found] = node;
    }
    *count = found;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    *type = node->type;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges,
                                    size_t *count) {
    for (size_t i = 0; nodes && i < *count && i < node->count; i++) {
        nodes[i] = node->after[i];
        edges[i] = (CUgraphEdgeData){0};
    }
    *count = node->count;
    return CUDA_SUCCESS;
}

// gpulap calls the first version, which CUDA 13's header hides.
#undef cuGraphAddDependencies
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                size_t count) {
    require(count == 1 && (*to)->graph == graph, "only one edge within the graph is mocked");
    add_edge(*from, *to);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
    CUgraph graph = node->graph;
    if (has_node(graph, CU_GRAPH_NODE_TYPE_MEM_ALLOC)) return CUDA_ERROR_NOT_SUPPORTED;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    for (CUgraphNode other = graph->first; other; other = other->next) {
        size_t kept = 0;
        for (size_t i = 0; i < other->count; i++) {
            if (other->after[i] != node) other->after[kept++] = other->after[i];
        }
        other->count = kept;
    }
    // It is not freed, so that no later node is mistaken for the original of an executable's.
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch) {
    const Call *it = &node->call;
    *launch =
        (CUDA_KERNEL_NODE_PARAMS){it->function, it->grid[0],      it->grid[1],
                                  it->grid[2],  it->block[0],     it->block[1],
                                  it->block[2], it->shared_bytes, .kernelParams = it->arguments};
    return it->function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch) {
    set_kernel(node, launch);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                  size_t count, CUgraph child) {
    *node = add_node(graph, CU_GRAPH_NODE_TYPE_GRAPH, after, count);
    (*node)->inner = copy_graph(child);
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph) {
    *graph = node->inner;
    return node->type == CU_GRAPH_NODE_TYPE_GRAPH ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *allocation) {
    *node = add_node(graph, CU_GRAPH_NODE_TYPE_MEM_ALLOC, after, count);
    (*node)->bytes = allocation->bytesize;
    (*node)->address = allocation->dptr = allocate_unlisted(allocation->bytesize);
    return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *allocation) {
    *allocation = (CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = node->bytes, .dptr = node->address};
    return CUDA_SUCCESS;
}

static CUresult add_conditional(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                size_t count, CUgraphNodeParams *any) {
    require(any->type == CU_GRAPH_NODE_TYPE_CONDITIONAL, "that kind of node is not mocked");
    *node = add_node(graph, any->type, after, count);
    any->conditional.phGraph_out = &(*node)->inner;
    return cuGraphCreate(&(*node)->inner, 0);
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                        const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *any) {
    const void *given[] = {node, graph, after, edges, (void *)count, any};
    ANNOUNCED("cuGraphAddNode_v2", given, add_conditional(node, graph, after, count, any));
}

// Nodes are paired in the order in which they were added.
static CUresult update(CUgraph old, CUgraph graph) {
    CUgraphNode to = old->first, from = graph->first;
    for (; to && from; to = to->next, from = from->next) {
        if (to->type != from->type || to->count != from->count) break;
        if (from->inner && update(to->inner, from->inner) != CUDA_SUCCESS) break;
        set_call(to, &from->call);
    }
    return to || from ? CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE : CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                           CUgraphExecUpdateResultInfo *information) {
    const void *given[] = {executable, graph, information};
    ANNOUNCED("cuGraphExecUpdate_v2", given, update(executable->built, graph));
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            CUgraph child) {
    const void *given[] = {executable, node, child};
    ANNOUNCED("cuGraphExecChildGraphNodeSetParams", given,
              update(find_copy(executable->built, node)->inner, child));
}

static CUresult enable(CUgraphNode node, bool is_enabled) {
    node->is_disabled = !is_enabled;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned is_enabled) {
    uintptr_t given[] = {(uintptr_t)executable, (uintptr_t)node, is_enabled};
    ANNOUNCED("cuGraphNodeSetEnabled", given,
              enable(find_copy(executable->built, node), is_enabled));
}

#endif
