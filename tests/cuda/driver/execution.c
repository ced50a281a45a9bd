// Launches, the device's clock, and the events that read it.

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "parts.h"

_Atomic uint64_t device_ns = 1000000000;
_Atomic CUresult sticky_error;
bool mock_is_cache_warm = true;
void (*mock_sampler)(const Kernel *code);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sigjmp_buf before_kernel;

static void on_fault(int number) {
    siglongjmp(before_kernel, number);
}

Launch new_launch(CUfunction function, size_t blocks, size_t threads, void **arguments) {
    Launch launch = {function, blocks, threads, {0}};
    const Kernel *code = function->code;
    for (size_t i = 0; i < MOST_PARAMETERS && code->sizes[i]; i++) {
        memcpy(launch.parameters + parameter_offset(code, i), arguments[i], code->sizes[i]);
    }
    return launch;
}

// An access to memory that is not mapped loses the context, as on a GPU.
void run_launch(const Launch *launch) {
    struct sigaction catching = {.sa_handler = on_fault}, earlier;
    pthread_mutex_lock(&lock);
    sigaction(SIGSEGV, &catching, &earlier);
    if (sigsetjmp(before_kernel, true)) sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    for (size_t block = 0; !sticky_error && block < launch->blocks; block++) {
        launch->function->code->run(launch->parameters, block, launch->threads);
    }
    sigaction(SIGSEGV, &earlier, NULL);
    device_ns += launch->function->ns;
    if (mock_sampler) mock_sampler(launch->function->code);
    pthread_mutex_unlock(&lock);
}

void mock_perform(const Call *call) {
    if (call->stream->is_capturing) {
        capture_call(call);
        return;
    }
    if (call->graph && call->graph->built) run_graph(call->graph->built);
    if (!call->function) return;
    if (call->function->cacheable_bytes > 0) mock_is_cache_warm = true;
    if (call->function->code) {
        require(call->grid[1] * call->grid[2] == 1 || !call->function->code->sizes[0],
                "a kernel with parameters is mocked on one axis only");
        Launch launch = new_launch(call->function, call->grid[0], call->block[0], call->arguments);
        run_launch(&launch);
    }
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    require(!extra, "packed arguments are not mocked");
    return tell((Call){LAUNCH, .stream = stream, .function = function,
                       .grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z},
                       .shared_bytes = shared_bytes, .arguments = arguments});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra) {
    require(config->numAttrs == 0, "a launch's attributes are not mocked");
    return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                          config->blockDimX, config->blockDimY, config->blockDimZ,
                          config->sharedMemBytes, config->hStream, arguments, extra);
}

struct CUevent_st {
    uint64_t ns;
};

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    (void)flags;
    *event = new_object(sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    (void)stream;
    event->ns = device_ns;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    return event ? sticky_error : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    (void)stream, (void)flags;
    return cuEventQuery(event);
}

// gpulap calls the first version, which CUDA 13's header hides.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = (int64_t)(end->ns - start->ns) / 1e6;
    return sticky_error;
}
