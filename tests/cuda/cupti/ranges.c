// The profiler's device half. Each kernel between a start and a stop is a range.

#include <string.h>

#include "profiler.h"

#if !HAS_RANGE_PROFILER
bool count_kernel(const Call *call, uint32_t correlation) {
    (void)call;
    (void)correlation;
    return false;
}
#else
static struct CUpti_RangeProfiler_Object {
    bool is_enabled, is_started, empties_cache, replays_kernels;
    Config config;
    uint8_t *image;
    // The ranges that are not yet decoded.
    size_t count;
    struct CUfunc_st kernels[MOST_RANGES];
} profilers[DEVICES];
static bool is_initialized;

static CUpti_RangeProfiler_Object *enabled(CUpti_RangeProfiler_Object *profiler) {
    require(profiler && profiler->is_enabled, "the range profiler is not enabled");
    return profiler;
}

bool count_kernel(const Call *call, uint32_t correlation) {
    CUpti_RangeProfiler_Object *profiler = &profilers[call->context->device];
    if (!profiler->is_started) return false;
    require(!call->graph, "a graph was launched while the profiler was started");
    require(!call->stream->is_capturing, "a launch was profiled while its stream was captured");
    require(profiler->count < MOST_RANGES, "too many ranges");
    struct CUfunc_st *kernel = &profiler->kernels[profiler->count++];
    *kernel = *call->function;
    // To replay a kernel CUPTI saves memory first, which brings that into the cache.
    bool is_warm = mock_is_cache_warm || profiler->replays_kernels;
    if (is_warm && !profiler->empties_cache) kernel->cacheable_bytes = 0;
    if (!profiler->replays_kernels || profiler->empties_cache) {
        // The real CUPTI then reports a kernel of its own, as part of the same launch.
        static struct CUfunc_st wait = {.symbol = "WaitNs", .ns = 1000};
        Call own = *call;
        own.function = &wait;
        record_work(&own, 0, correlation);
    }
    return true;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *p) {
    ENTER_WITH(CUpti_Profiler_Initialize_Params, p);
    is_initialized = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params *p) {
    ENTER_WITH_GROWN(CUpti_Profiler_GetCounterAvailability_Params, p, pCounterAvailabilityImage);
    require(is_initialized, "the profiler is not initialized");
    if (pretends("no_privilege")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    if (p->pCounterAvailabilityImage) {
        memset(p->pCounterAvailabilityImage, 1, p->counterAvailabilityImageSize);
    }
    p->counterAvailabilityImageSize = 64;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_Enable_Params, p);
    require(is_initialized && p->ctx, "the profiler is not initialized, or has no context");
    require(!is_sampling(), "counters cannot be read while PC sampling is enabled");
    if (pretends("no_privilege")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    p->pRangeProfilerObject = &profilers[p->ctx->device];
    require(!p->pRangeProfilerObject->is_enabled, "the range profiler was enabled twice");
    *p->pRangeProfilerObject = (CUpti_RangeProfiler_Object){.is_enabled = true};
#if CUDA_VERSION >= 13040
    p->pRangeProfilerObject->empties_cache = p->cacheControlMode == CUPTI_CACHE_CONTROL_MODE_ALL;
#endif
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_Disable_Params, p);
    *enabled(p->pRangeProfilerObject) = (CUpti_RangeProfiler_Object){0};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_GetCounterDataSize_Params, p);
    enabled(p->pRangeProfilerObject);
    require(p->pMetricNames && p->numMetrics && p->maxNumOfRanges, "no metrics or no ranges");
    require(p->maxNumRangeTreeNodes >= p->maxNumOfRanges, "fewer nodes than ranges");
    p->counterDataSize = sizeof(CounterData);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, p);
    enabled(p->pRangeProfilerObject);
    require(p->counterDataSize == sizeof(CounterData), "the counter data image has a wrong size");
    memcpy(p->pCounterData, &(CounterData){.mark = IMAGE_MARK}, sizeof(CounterData));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_SetConfig_Params, p);
    CUpti_RangeProfiler_Object *profiler = enabled(p->pRangeProfilerObject);
    require(p->configSize == sizeof(Config) && p->counterDataImageSize == sizeof(CounterData),
            "an image has a wrong size");
    require(p->range == CUPTI_AutoRange, "only automatic ranges are mocked");
    require(p->maxRangesPerPass && p->numNestingLevels && p->minNestingLevel, "a limit is zero");
    memcpy(&profiler->config, p->pConfig, sizeof(Config));
    profiler->replays_kernels = p->replayMode == CUPTI_KernelReplay;
    bool needs_no_replay = p->replayMode == CUPTI_UserReplay && profiler->config.passes == 1;
    require(profiler->replays_kernels || needs_no_replay, "nobody would run the other passes");
    profiler->image = p->pCounterDataImage;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_Start_Params, p);
    CUpti_RangeProfiler_Object *profiler = enabled(p->pRangeProfilerObject);
    require(profiler->image && !profiler->is_started, "it has no configuration, or has started");
    profiler->is_started = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_Stop_Params, p);
    require(enabled(p->pRangeProfilerObject)->is_started, "it has not started");
    p->pRangeProfilerObject->is_started = false;
    p->isAllPassSubmitted = true;
    return CUPTI_SUCCESS;
}

// Ranges are appended, so an image that is not initialized again keeps its first kernel first.
CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_DecodeData_Params, p);
    CUpti_RangeProfiler_Object *profiler = enabled(p->pRangeProfilerObject);
    require(profiler->image && !profiler->is_started, "it has no configuration, or has started");
    CounterData data;
    memcpy(&data, profiler->image, sizeof data);
    require(data.mark == IMAGE_MARK, "the counter data image is not initialized");
    require(data.count + profiler->count <= MOST_RANGES, "too many ranges");
    for (size_t i = 0; i < profiler->count; i++) data.kernels[data.count++] = profiler->kernels[i];
    data.config = profiler->config;
    memcpy(profiler->image, &data, sizeof data);
    profiler->count = p->numOfRangeDropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *p) {
    ENTER_WITH(CUpti_RangeProfiler_GetCounterDataInfo_Params, p);
    require(p->counterDataImageSize == sizeof(CounterData), "the image has a wrong size");
    memcpy(&p->numTotalRanges, p->pCounterDataImage + offsetof(CounterData, count), sizeof(size_t));
    return CUPTI_SUCCESS;
}
#endif
