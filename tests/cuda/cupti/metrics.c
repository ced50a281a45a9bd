// The profiler's host half: which metrics there are, and their values in a counter data image.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profiler.h"

#if HAS_RANGE_PROFILER
struct CUpti_Profiler_Host_Object {
    Config config;
    bool has_refused;
};

// Almost every name with a unit will do, so that presets can change without the mock.
static bool exists(const char *metric) {
    if (!strstr(metric, "__") || strstr(metric, "no_such")) return false;
    if (!strstr(metric, "dram__bytes_")) return true;
    return pretends("gb202") == (strstr(metric, "dram__bytes_op_") != NULL);
}

static bool has(const Config *config, const char *metric) {
    char entry[256];
    snprintf(entry, sizeof entry, ",%s,", metric);
    return strstr(config->names, entry);
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *p) {
    ENTER_WITH(CUpti_Device_GetChipName_Params, p);
    p->pChipName = CHIP;
    return p->deviceIndex < DEVICES ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_DEVICE;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *p) {
    ENTER_WITH_GROWN(CUpti_Profiler_Host_Initialize_Params, p, pHostObject);
    require(p->profilerType == CUPTI_PROFILER_TYPE_RANGE_PROFILER, "the wrong type of profiler");
    require(strcmp(p->pChipName, CHIP) == 0, "an unknown chip");
    p->pHostObject = malloc(sizeof *p->pHostObject);
    require(p->pHostObject, "out of memory");
    *p->pHostObject = (struct CUpti_Profiler_Host_Object){.config.names = ","};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_Deinitialize_Params, p);
    free(p->pHostObject);
    return CUPTI_SUCCESS;
}

static const char *BASES[] = {
    [CUPTI_METRIC_TYPE_COUNTER] = "dram__bytes_read",
    [CUPTI_METRIC_TYPE_RATIO] = "lts__t_sector_hit_rate",
    [CUPTI_METRIC_TYPE_THROUGHPUT] = "sm__throughput",
};

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_GetBaseMetrics_Params, p);
    require(p->pHostObject && p->metricType < CUPTI_METRIC_TYPE__COUNT, "bad parameters");
    p->ppMetricNames = &BASES[p->metricType];
    p->numMetrics = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_GetSubMetrics_Params, p);
    static const char *SUFFIXES[] = {".sum", ".pct", ".avg.pct_of_peak_sustained_elapsed"};
    require(p->pHostObject && p->metricType < CUPTI_METRIC_TYPE__COUNT, "bad parameters");
    p->ppSubMetrics = &SUFFIXES[p->metricType];
    p->numOfSubmetrics = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetMetricProperties(
    CUpti_Profiler_Host_GetMetricProperties_Params *p) {
    ENTER_WITH_GROWN(CUpti_Profiler_Host_GetMetricProperties_Params, p, metricType);
    p->pDescription = "what the mock counts";
    p->pHwUnit = "dram";
    p->pDimUnit = "byte";
    return exists(p->pMetricName) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_METRIC_NAME;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_ConfigAddMetrics_Params, p);
    // As in the real one, a refusal corrupts the object, and each call has passes of its own.
    if (p->pHostObject->has_refused) return CUPTI_ERROR_UNKNOWN;
    p->pHostObject->config.passes++;
    for (size_t i = 0; i < p->numMetrics; i++) {
        require(strchr(p->ppMetricNames[i], '.'), "a metric has no ending, which crashes CUPTI");
        p->pHostObject->has_refused = !exists(p->ppMetricNames[i]);
        if (p->pHostObject->has_refused) return CUPTI_ERROR_INVALID_PARAMETER;
        if (strstr(p->ppMetricNames[i], "throughput")) p->pHostObject->config.passes += 4;
        char *names = p->pHostObject->config.names;
        size_t used = strlen(names);
        snprintf(names + used, sizeof(Config) - used, "%s,", p->ppMetricNames[i]);
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_GetConfigImageSize_Params, p);
    p->configImageSize = sizeof(Config);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_GetConfigImage_Params, p);
    require(p->configImageSize == sizeof(Config), "the configuration image has a wrong size");
    memcpy(p->pConfigImage, &p->pHostObject->config, sizeof(Config));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_GetNumOfPasses_Params, p);
    require(p->configImageSize == sizeof(Config), "the configuration image has a wrong size");
    memcpy(&p->numOfPasses, p->pConfigImage + offsetof(Config, passes), sizeof(size_t));
    return CUPTI_SUCCESS;
}

static double value(const struct CUfunc_st *kernel, const char *metric) {
#define OF_PEAK ".avg.pct_of_peak_sustained_elapsed"
    if (strcmp(metric, "gpu__compute_memory_throughput" OF_PEAK) == 0)
        return kernel->memory_percent;
    if (strcmp(metric, "sm__throughput" OF_PEAK) == 0) return kernel->compute_percent;
    // A nanosecond more, so that a test can tell where a duration came from.
    if (strcmp(metric, "gpu__time_duration.sum") == 0) return kernel->ns + 1;
    const Profile *profile = kernel->code ? kernel->code->profile : NULL;
    for (const Counter *it = profile ? profile->counters : NULL; it && it->metric; it++) {
        if (strcmp(metric, it->metric) == 0) return it->value;
    }
    bool is_read = strstr(metric, "dram__bytes_") && strstr(metric, "_read.");
    return kernel->other_metrics + (is_read ? kernel->cacheable_bytes : 0);
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(
    CUpti_Profiler_Host_EvaluateToGpuValues_Params *p) {
    ENTER_WITH(CUpti_Profiler_Host_EvaluateToGpuValues_Params, p);
    CounterData data;
    require(p->pHostObject && p->counterDataImageSize == sizeof data, "bad parameters");
    memcpy(&data, p->pCounterDataImage, sizeof data);
    if (p->rangeIndex >= data.count) return CUPTI_ERROR_INVALID_PARAMETER;
    for (size_t i = 0; i < p->numMetrics; i++) {
        require(has(&data.config, p->ppMetricNames[i]), "that metric was not collected");
        p->pMetricValues[i] = value(&data.kernels[p->rangeIndex], p->ppMetricNames[i]);
    }
    return CUPTI_SUCCESS;
}
#endif
