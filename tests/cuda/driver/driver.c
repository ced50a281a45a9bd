// Just enough of libcuda for gpulap and the scenarios: here, its devices, contexts and streams.

#include <dlfcn.h>
#include <stdio.h>

#include "parts.h"

bool mock_has_started;
void (*mock_observer)(const Call *call);

static struct CUctx_st contexts[DEVICES] = {{0}, {1}};
static struct CUstream_st default_stream;
static _Thread_local CUcontext current;
static _Thread_local CUcontext below_current;
static bool is_initialized;
static _Atomic bool is_active[DEVICES];

void *new_object(size_t bytes) {
    void *object = calloc(1, bytes);
    require(object, "out of memory");
    return object;
}

CUresult tell(Call call) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    call.context = current;
    if (!call.stream) call.stream = &default_stream;
    (mock_observer ? mock_observer : mock_perform)(&call);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code)     \
    case code:         \
        *name = #code; \
        return CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_NO_DEVICE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        default:
            return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuInit(unsigned flags) {
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (pretends("no_device")) return CUDA_ERROR_NO_DEVICE;
    mock_has_started = true;
    if (atomic_flag_test_and_set(&has_begun)) return CUDA_SUCCESS;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (path) {
        void *library = dlopen(path, RTLD_NOW);
        require(library, "the injection library does not load");
        int (*initialize)(void) = dlsym(library, "InitializeInjection");
        require(initialize && initialize() == 1, "InitializeInjection is missing or failed");
    }
    is_initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION - (pretends("older_driver") ? 1000 : 0);
    return CUDA_SUCCESS;
}

// Nothing promises that devices can be asked about while `cuInit` is loading the probe.
static CUresult check_device(int device) {
    if (!is_initialized) return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    *count = is_initialized ? DEVICES : 0;
    return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    CUresult status = check_device(device);
    if (status == CUDA_SUCCESS) snprintf(name, size, "Mock GPU %d", device);
    return status;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    memset(uuid, device + 1, sizeof *uuid);
    return check_device(device);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    *bytes = 1 << 30;
    return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    static const int VALUES[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 1,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 4,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = L2_BYTES,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 48 << 10,
    };
    if (attribute >= CU_DEVICE_ATTRIBUTE_MAX) return CUDA_ERROR_INVALID_VALUE;
    *value = VALUES[attribute];
    return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult status = check_device(device);
    if (status != CUDA_SUCCESS) return status;
    *context = &contexts[device];
    is_active[device] = true;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    CUresult status = check_device(device);
    *flags = 0;
    *active = status == CUDA_SUCCESS && is_active[device];
    return status;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return check_device(device);
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    require(!below_current, "the stack of contexts is mocked only two deep");
    below_current = current;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    *context = current;
    current = below_current;
    below_current = NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    *device = current->device;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    static struct CUstream_st streams[MOST_STREAMS];
    static atomic_int count;
    (void)flags;
    int id = ++count;
    require(id < MOST_STREAMS, "too many streams");
    streams[id].id = id;
    *stream = &streams[id];
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    bool is_capturing = stream && stream->is_capturing;
    *status = is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult look_at_stream(Operation operation, CUstream stream) {
    require(!stream || !stream->is_capturing, "a wait has spoiled a stream's graph");
    CUresult status = tell((Call){operation, .stream = stream});
    return status == CUDA_SUCCESS ? sticky_error : status;
}

CUresult cuStreamQuery(CUstream stream) {
    return look_at_stream(QUERY, stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
    return look_at_stream(SYNCHRONIZE, stream);
}

CUresult cuCtxSynchronize(void) {
    return look_at_stream(SYNCHRONIZE, NULL);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    static _Thread_local CUstreamCaptureMode own;
    CUstreamCaptureMode earlier = own;
    own = *mode;
    *mode = earlier;
    return CUDA_SUCCESS;
}

CUresult cuProfilerStart(void) {
    return tell((Call){.operation = START_PROFILER});
}

CUresult cuProfilerStop(void) {
    return tell((Call){.operation = STOP_PROFILER});
}
