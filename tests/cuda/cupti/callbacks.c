// The one subscriber, the names of calls, and the course of each call to the driver.

#include <stdatomic.h>
#include <string.h>

#include "mock.h"

#define CALL(name) {CUPTI_DRIVER_TRACE_CBID_##name, #name}
static const struct {
    CUpti_CallbackId id;
    const char *name;
} CALLS[] = {
    [LAUNCH] = CALL(cuLaunchKernel),
    [GRAPH_LAUNCH] = CALL(cuGraphLaunch),
    [UPLOAD] = CALL(cuMemcpyHtoDAsync_v2),
    [PEER_COPY] = CALL(cuMemcpyPeerAsync),
    [MEMSET] = CALL(cuMemsetD8Async),
    [ALLOCATE] = CALL(cuMemAlloc_v2),
    [FREE] = CALL(cuMemFree_v2),
    [LOAD_MODULE] = CALL(cuModuleLoadData),
    [QUERY] = CALL(cuStreamQuery),
    [SYNCHRONIZE] = CALL(cuStreamSynchronize),
    [START_PROFILER] = CALL(cuProfilerStart),
    [STOP_PROFILER] = CALL(cuProfilerStop),
    // These do no work.
    CALL(cuGraphInstantiateWithFlags),
    CALL(cuGraphExecKernelNodeSetParams_v2),
    CALL(cuGraphExecChildGraphNodeSetParams),
    CALL(cuGraphExecUpdate_v2),
    CALL(cuGraphExecDestroy),
    CALL(cuGraphNodeSetEnabled),
#if CUDA_VERSION >= 13000
    CALL(cuGraphAddNode_v2),
#endif
};

static struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    void *data;
    bool wants_resource[CUPTI_CBID_RESOURCE_SIZE];
    bool wants[CUPTI_DRIVER_TRACE_CBID_SIZE];
} subscriber;

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    require(domain == CUPTI_CB_DOMAIN_DRIVER_API, "only the driver's names are mocked");
    if (id == 0 || id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
    *name = "somethingElse";
    for (size_t i = 0; i < sizeof CALLS / sizeof *CALLS; i++) {
        if (CALLS[i].id == id) *name = CALLS[i].name;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *data) {
    ENTER();
    if (subscriber.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = (struct CUpti_Subscriber_st){.callback = callback, .data = data};
    *handle = &subscriber;
    return CUPTI_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                              void *data, CUpti_SubscriberParams *options) {
    ENTER();
    require(options && options->structSize == sizeof *options, "the options were not passed on");
    if (subscriber.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = (struct CUpti_Subscriber_st){.callback = callback, .data = data};
    *handle = &subscriber;
    return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    ENTER();
    require(handle == &subscriber && subscriber.callback, "that is not the subscriber");
    subscriber = (struct CUpti_Subscriber_st){0};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    ENTER();
    require(handle == &subscriber && subscriber.callback, "that is not the subscriber");
    require(enable, "a thread that is in that call would keep its correlation for ever");
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) subscriber.wants_resource[id] = enable;
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return CUPTI_SUCCESS;
    if (id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber.wants[id] = enable;
    return CUPTI_SUCCESS;
}

// As with the real driver, the subscriber can change what a launch does.
static void call_back(Call *call, CUpti_ApiCallbackSite site, CUpti_CallbackData data) {
    CUpti_CallbackId id = CALLS[call->operation].id;
    if (!subscriber.wants[id]) return;
    cuLaunchKernel_params parameters = {call->function,          call->grid[0],
                                        call->grid[1],           call->grid[2],
                                        call->block[0],          call->block[1],
                                        call->block[2],          call->shared_bytes,
                                        .hStream = call->stream, .kernelParams = call->arguments};
    cuModuleLoadData_params loading = {call->module, (const void *)call->address};
    cuGraphLaunch_params graph = {call->graph, call->stream};
    CUresult result = CUDA_SUCCESS;
    data.callbackSite = site;
    data.functionName = CALLS[call->operation].name;
    data.functionParams = call->operation == LAUNCH ? &parameters : NULL;
    if (call->operation == LOAD_MODULE) data.functionParams = &loading;
    if (call->operation == GRAPH_LAUNCH) data.functionParams = &graph;
    data.functionReturnValue = site == CUPTI_API_EXIT ? &result : NULL;
    data.symbolName = call->function ? call->function->symbol : NULL;
    data.context = call->context;
    data.contextUid = call->context->device + 1;
    subscriber.callback(subscriber.data, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    call->graph = graph.hGraph;
    call->function = parameters.f;
    call->grid[0] = parameters.gridDimX;
    call->block[0] = parameters.blockDimX;
    call->arguments = parameters.kernelParams;
}

void observe_other(const char *function, void *arguments, const CUresult *result) {
    uint64_t scratch = 0;
    CUpti_CallbackData data = {result ? CUPTI_API_EXIT : CUPTI_API_ENTER, function, arguments,
                               (void *)result, .correlationData = &scratch};
    cuCtxGetCurrent(&data.context);
    for (size_t i = 0; i < sizeof CALLS / sizeof *CALLS; i++) {
        if (strcmp(CALLS[i].name, function) != 0 || !subscriber.wants[CALLS[i].id]) continue;
        subscriber.callback(subscriber.data, CUPTI_CB_DOMAIN_DRIVER_API, CALLS[i].id, &data);
    }
}

static void announce(CUpti_CallbackIdResource id, void *descriptor) {
    CUpti_ResourceData resource = {.resourceDescriptor = descriptor};
    cuCtxGetCurrent(&resource.context);
    if (!subscriber.wants_resource[id]) return;
    subscriber.callback(subscriber.data, CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
}

static void announce_module(const Call *call) {
    static atomic_uint modules;
    CUpti_ModuleResourceData module = {++modules, call->bytes, (const char *)call->address};
    announce(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

// As in NVIDIA's sample, a copy is announced as created too.
void observe_node(CUgraphNode node, CUgraphNode original) {
    CUpti_GraphData graph = {.node = node};
    announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &graph);
    graph.originalNode = original;
    if (original) announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &graph);
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) {
    *id = node ? mock_node_id(node) : 0;
    return node ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

static void execute(const Call *call, uint32_t correlation) {
    ENTER();
    Call seen = *call;
    struct CUfunc_st counted;
    if ((call->function || call->graph) && count_kernel(call, correlation)) {
        // The real one has no times for a kernel whose counters it reads.
        counted = *call->function;
        counted.fate = ZERO_TIMES;
        seen.function = &counted;
    }
    mock_perform(call);
    if (!call->stream->is_capturing) record_work(&seen, 0, correlation);
}

void observe(const Call *given) {
    Call changed = *given, *call = &changed;
    static atomic_uint calls;
    uint64_t scratch = 0;
    CUpti_CallbackData data = {.correlationId = ++calls, .correlationData = &scratch};
    call_back(call, CUPTI_API_ENTER, data);
    if (call->function && call->function->while_launching) call->function->while_launching();
    if (call->module || (call->function && call->function->loads_lazily)) announce_module(call);
    execute(call, data.correlationId);
    call_back(call, CUPTI_API_EXIT, data);
}
