// Turns the driver's calls into the records that are enabled. A transfer takes 1 ns a byte.

#include <unistd.h>

#include "mock.h"

enum { LAUNCH_LATENCY_NS = 5000, FIRST_STREAM_ID = 7 };

static bool kinds[CUPTI_ACTIVITY_KIND_COUNT];
static bool has_endless_kernel;

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    ENTER();
    require(has_buffer_callbacks(), "a kind was enabled before there were buffer callbacks");
    require(kind < CUPTI_ACTIVITY_KIND_COUNT, "an unknown kind was enabled");
    if (pretends("cannot_trace")) return CUPTI_ERROR_NOT_INITIALIZED;
    kinds[kind] = true;
    bool both = kinds[CUPTI_ACTIVITY_KIND_KERNEL] && kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
    require(!both, "both kinds of kernel record are enabled");
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    ENTER();
    require(kind < CUPTI_ACTIVITY_KIND_COUNT, "an unknown kind was disabled");
    kinds[kind] = false;
    return CUPTI_SUCCESS;
}

// Streams overlap, unless the kind that serializes is enabled.
static uint64_t schedule(const Call *call, uint64_t ns) {
    static uint64_t ends[DEVICES][MOST_STREAMS];
    int timeline = kinds[CUPTI_ACTIVITY_KIND_KERNEL] ? 0 : call->stream->id;
    uint64_t *end = &ends[call->context->device][timeline], start = now() + LAUNCH_LATENCY_NS;
    if (start < *end) start = *end;
    *end = start + ns;
    return start;
}

// The fields that all records of a stream's work have, though at different offsets.
#define FILL(record, call, ns, correlation)               \
    record.start = schedule(call, ns);                    \
    record.end = record.start + (ns);                     \
    record.deviceId = call->context->device;              \
    record.contextId = call->context->device + 1;         \
    record.streamId = call->stream->id + FIRST_STREAM_ID; \
    record.correlationId = correlation

#define TRANSFER(Type, record_kind, ...)                                                     \
    if (kinds[record_kind]) {                                                                \
        Type record = {record_kind, .bytes = call->bytes, .graphNodeId = node, __VA_ARGS__}; \
        FILL(record, call, call->bytes, correlation);                                        \
        add_record(&record);                                                                 \
    }

static void record_kernel(const Call *call, CUfunction function, uint64_t node,
                          uint32_t correlation) {
    bool is_serial = kinds[CUPTI_ACTIVITY_KIND_KERNEL];
    KernelRecord record = {
        .kind = is_serial ? CUPTI_ACTIVITY_KIND_KERNEL : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        .name = function->symbol,
        .registersPerThread = function->registers,
        .staticSharedMemory = function->shared_bytes,
        .dynamicSharedMemory = call->shared_bytes,
        .gridX = call->grid[0],
        .gridY = call->grid[1],
        .gridZ = call->grid[2],
        .blockX = call->block[0],
        .blockY = call->block[1],
        .blockZ = call->block[2],
        .graphId = node > 0,
        .graphNodeId = node,
    };
    if (!kinds[record.kind]) return;
    if (function->fate == DROPPED) {
        drop_record();
        return;
    }
    FILL(record, call, function->ns, correlation);
    if (function->is_dependent) record.start = now() + LAUNCH_LATENCY_NS;
    bool has_times = function->fate == TIMED || function->fate == ENDS_WHEN_AWAITED;
    if (!has_times) record.start = record.end = CUPTI_TIMESTAMP_UNKNOWN;
    add_record(&record);
    has_endless_kernel |= function->fate == NEVER_ENDS;
    if (function->fate == NEVER_ENDS || function->fate == ENDS_WHEN_AWAITED) {
        hold_back(true);
    }
}

static void record_memory(const Call *call, uint32_t correlation) {
    MemoryRecord record = {
        .kind = CUPTI_ACTIVITY_KIND_MEMORY2,
        .memoryOperationType = call->operation == FREE
                                   ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
                                   : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
        .memoryKind = call->is_on_host ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                       : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
        .correlationId = correlation,
        .address = call->address,
        .bytes = call->bytes,
        .timestamp = now(),
        .processId = getpid(),
        .deviceId = call->context->device,
        .contextId = call->context->device + 1,
        .streamId = CUPTI_INVALID_STREAM_ID,
    };
    if (kinds[record.kind]) add_record(&record);
}

typedef struct {
    const Call *call;
    uint32_t correlation;
} GraphLaunch;

static void record_node(CUgraphNode node, const Call *call, void *data) {
    const GraphLaunch *launch = data;
    Call launched = *call;
    launched.context = launch->call->context;
    launched.stream = launch->call->stream;
    if (call->function || call->bytes)
        record_work(&launched, mock_node_id(node), launch->correlation);
}

void record_work(const Call *call, uint64_t node, uint32_t correlation) {
    switch (call->operation) {
        case LAUNCH:
            record_kernel(call, call->function, node, correlation);
            break;
        case GRAPH_LAUNCH:
            for (int i = 0; i < call->graph->count; i++) {
                record_kernel(call, call->graph->nodes[i], i + 1, correlation);
            }
            if (call->graph->built)
                mock_visit(call->graph->built, record_node, &(GraphLaunch){call, correlation});
            break;
        case UPLOAD:
            TRANSFER(CopyRecord, CUPTI_ACTIVITY_KIND_MEMCPY,
                     .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
            break;
        case PEER_COPY:
            TRANSFER(PeerCopyRecord, CUPTI_ACTIVITY_KIND_MEMCPY2,
                     .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .dstDeviceId = 1,
                     .dstContextId = 2);
            break;
        case MEMSET:
            TRANSFER(FillRecord, CUPTI_ACTIVITY_KIND_MEMSET,
                     .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
            break;
        case ALLOCATE:
        case FREE:
            record_memory(call, correlation);
            break;
        case SYNCHRONIZE:
            if (!has_endless_kernel) hold_back(false);
            break;
        case LOAD_MODULE:
        case QUERY:
        case START_PROFILER:
        case STOP_PROFILER:
            break;
    }
}
