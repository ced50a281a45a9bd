// What scenarios give the mock driver in place of compiled code, and what it tells the mock CUPTI.
#pragma once

#include <cuda.h>
#include <stdbool.h>

#include "kernel.h"

enum { DEVICES = 2, MOST_STREAMS = 2048, L2_BYTES = 1 << 20 };

// What becomes of a kernel's record.
typedef enum { TIMED, ZERO_TIMES, NEVER_ENDS, ENDS_WHEN_AWAITED, DROPPED } Fate;

struct CUfunc_st {
    const char *symbol;
    uint64_t ns;
    Fate fate;
    // Under programmatic dependent launch it starts at once, and waits for its predecessor itself.
    bool is_dependent;
    // Its launch loads its module.
    bool loads_lazily;
    int registers, shared_bytes;
    // What its counters read.
    double memory_percent, compute_percent, other_metrics;
    // Data that fits the L2 cache. It comes from DRAM only if the cache does not hold it.
    double cacheable_bytes;
    // Called inside each launch, which it may hold up as a full queue would.
    void (*while_launching)(void);
    // Only a kernel from a module has these, and only such a one runs.
    CUmodule module;
    const Kernel *code;
};

// A row of kernels that a scenario has written out, or else its own copy of a graph.
struct CUgraphExec_st {
    int count;
    CUfunction *nodes;
    CUgraph built;
};

struct CUctx_st {
    int device;
};

struct CUstream_st {
    int id;
    bool is_capturing;
    // What it is being recorded into, and the last node of that.
    CUgraph graph;
    CUgraphNode last_node;
};

typedef enum {
    LAUNCH,
    GRAPH_LAUNCH,
    UPLOAD,
    PEER_COPY,
    MEMSET,
    ALLOCATE,
    FREE,
    LOAD_MODULE,
    QUERY,
    SYNCHRONIZE,
    START_PROFILER,
    STOP_PROFILER,
} Operation;

typedef struct {
    Operation operation;
    CUcontext context;
    CUstream stream;
    CUfunction function;
    CUgraphExec graph;
    unsigned grid[3], block[3], shared_bytes;
    void **arguments;
    // Of memory, or of a module's image.
    uint64_t address, bytes;
    bool is_on_host;
    CUmodule *module;
} Call;

// Set by the CUPTI that is in use, if one is.
extern void (*mock_observer)(const Call *call);
// It is told of each new node, and of the one that it is a copy of, if any.
extern void (*mock_node_observer)(CUgraphNode node, CUgraphNode original);
// It is told of a call that does no work, as that is entered and then with its result. The
// arguments are a structure, which it may change.
extern void (*mock_announcer)(const char *function, void *arguments, const CUresult *result);
// Unlike its address, a node's id is never used again.
uint64_t mock_node_id(CUgraphNode node);
// Visits the nodes of a graph, in the order in which they run. A node that was not made by a launch
// or on a stream has a call of zeros.
void mock_visit(CUgraph graph, void (*visit)(CUgraphNode node, const Call *call, void *data),
                void *data);
// Set while CUPTI samples. It is told of every kernel that runs, also in a graph.
extern void (*mock_sampler)(const Kernel *code);
// Does the work of a call, which an observer has to ask for between its entry and its exit.
void mock_perform(const Call *call);
// Whether `cuInit` has found a GPU.
extern bool mock_has_started;
// Whether the L2 cache holds the kernels' cacheable data.
extern bool mock_is_cache_warm;
