// What a graph is made of.
#pragma once

#include "parts.h"

struct CUgraphNode_st {
    CUgraphNodeType type;
    uint64_t id;
    CUgraph graph;
    CUgraphNode next, previous;
    // The nodes that it depends on.
    CUgraphNode *after;
    size_t count;
    // The node that it is a copy of, and its latest copy.
    CUgraphNode original, copy;
    bool is_disabled;
    unsigned last_visit;

    // A kernel, with its own copy of the parameters, or other work that a stream has recorded.
    Call call;
    Launch launch;
    void *arguments[MOST_PARAMETERS];
    CUDA_MEMSET_NODE_PARAMS fill;
    CUDA_MEMCPY3D transfer;
    // A child graph, or the body of a conditional node, which always runs once.
    CUgraph inner;
    CUdeviceptr address;
    size_t bytes;
};

struct CUgraph_st {
    CUgraphNode first, last;
};

CUgraphNode add_node(CUgraph graph, CUgraphNodeType type, const CUgraphNode *after, size_t count);
void add_edge(CUgraphNode from, CUgraphNode to);
void set_call(CUgraphNode node, const Call *call);
void set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch);
CUgraph copy_graph(CUgraph graph);
// The executable's copy of a node of the graph that it was made from.
CUgraphNode find_copy(CUgraph copy, CUgraphNode original);

// Makes a call that CUPTI is told of. `work` may read `arguments`, which CUPTI's client may change.
#define ANNOUNCED(function, arguments, work)                           \
    if (mock_announcer) mock_announcer(function, &arguments, NULL);    \
    CUresult result = work;                                            \
    if (mock_announcer) mock_announcer(function, &arguments, &result); \
    return result
