// The mock CUPTI's lock, version and clock.

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "mock.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic pid_t owner;
static _Atomic CUpti_TimestampCallbackFunc clock_callback;

int enter(void) {
    if (!owner) {
        owner = getpid();
        mock_observer = observe;
        mock_node_observer = observe_node;
        mock_announcer = observe_other;
    }
    require(owner == getpid(), "CUPTI was called in a forked child");
    return pthread_mutex_lock(&lock);
}

void leave(const int *entered) {
    (void)entered;
    pthread_mutex_unlock(&lock);
}

uint64_t now(void) {
    if (clock_callback) return clock_callback();
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    *timestamp = now();
    return CUPTI_SUCCESS;
}

// A copy in a folder called `unsuited` answers as the real ones do to a driver that is too old.
static CUptiResult connect_to_driver(void) {
    require(mock_has_started, "CUPTI was called without a driver, which crashes 13.2");
    Dl_info self;
    if (!dladdr(&owner, &self) || !strstr(self.dli_fname, "/unsuited/")) return CUPTI_SUCCESS;
    return CUDA_VERSION >= 13000 ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_NOT_INITIALIZED;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
    clock_callback = callback;
    return connect_to_driver();
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    CUptiResult status = connect_to_driver();
    if (CUDA_VERSION >= 13050 && status != CUPTI_SUCCESS) return status;
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
#define NAME(name)     \
    case name:         \
        *text = #name; \
        return CUPTI_SUCCESS
    switch (result) {
        NAME(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
        NAME(CUPTI_ERROR_INVALID_METRIC_NAME);
        NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        NAME(CUPTI_ERROR_NOT_INITIALIZED);
        NAME(CUPTI_ERROR_UNKNOWN);
        default:
            return CUPTI_ERROR_INVALID_PARAMETER;
    }
}
