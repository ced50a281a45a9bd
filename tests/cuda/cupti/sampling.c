// PC sampling, in one context at a time. Each launch adds the samples of its kernel's profile.

#include <cupti_pcsampling.h>
#include <stdio.h>
#include <string.h>

#include "mock.h"

#define CHECK_SIZE(Type, p) require(p->size == Type##Size, #Type " has a wrong size")
// Begins a call for the context that is being sampled, which must be in this state.
#define ENTER_IN(wanted, Type, p)                                                               \
    ENTER();                                                                                    \
    CHECK_SIZE(Type, p);                                                                        \
    require(!p->pPriv && p->ctx && p->ctx == sampler.context, "sampling is not enabled there"); \
    require(wanted, "a call with " #Type " is out of order")

#define PREFIX "smsp__pcsamp_warps_issue_stalled_"
#define BOTH(reason) PREFIX reason, PREFIX reason "_not_issued"
static const char *REASONS[] = {
    "smsp__pcsamp_sample_count",
    "smsp__pcsamp_samples_data_dropped",
    BOTH("drain"),
    BOTH("lg_throttle"),
    BOTH("long_scoreboard"),
    BOTH("sleeping"),
    BOTH("wait"),
};

// A reason's index is not its place in the list.
enum { REASON_COUNT = sizeof REASONS / sizeof *REASONS, FIRST_INDEX = 3, MOST_KERNELS = 8 };

// A kernel without a profile has these.
static const Stall ASLEEP[] = {{0, 0, "sleeping", 100}, {0}};

static struct {
    enum { DISABLED, ENABLED, CONFIGURED, STARTED, STOPPED } state;
    CUcontext context;
    CUpti_PCSamplingData *data;
    bool collects[REASON_COUNT];
} sampler;

// The kernels that ran between the last start and its stop.
static struct {
    const Kernel *code;
    unsigned launches;
} sampled[MOST_KERNELS];

static void sample(const Kernel *code) {
    for (size_t i = 0; i < MOST_KERNELS; i++) {
        if (sampled[i].code && sampled[i].code != code) continue;
        sampled[i].code = code;
        sampled[i].launches++;
        return;
    }
    require(false, "too many kernels were sampled");
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *p) {
    ENTER();
    CHECK_SIZE(CUpti_PCSamplingEnableParams, p);
    require(!p->pPriv && p->ctx && sampler.state == DISABLED, "no context, or it is enabled");
    if (pretends("no_privilege")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    sampler.state = ENABLED;
    sampler.context = p->ctx;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *p) {
    ENTER_IN(sampler.state != STARTED, CUpti_PCSamplingDisableParams, p);
    memset(&sampler, 0, sizeof sampler);
    return CUPTI_SUCCESS;
}

bool is_sampling(void) {
    return sampler.state != DISABLED;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *p) {
    ENTER_IN(is_sampling(), CUpti_PCSamplingGetNumStallReasonsParams, p);
    *p->numStallReasons = REASON_COUNT;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *p) {
    ENTER_IN(is_sampling(), CUpti_PCSamplingGetStallReasonsParams, p);
    require(p->numStallReasons <= REASON_COUNT, "there are not that many stall reasons");
    for (size_t i = 0; i < p->numStallReasons; i++) {
        p->stallReasonIndex[i] = FIRST_INDEX + i;
        strncpy(p->stallReasons[i], REASONS[i], CUPTI_STALL_REASON_STRING_SIZE);
    }
    return CUPTI_SUCCESS;
}

static void collect(const uint32_t *indices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        require(indices[i] - FIRST_INDEX < REASON_COUNT, "an unknown stall reason");
        sampler.collects[indices[i] - FIRST_INDEX] = true;
    }
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *p) {
    ENTER_IN(sampler.state == ENABLED, CUpti_PCSamplingConfigurationInfoParams, p);
#define TYPE(name) CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##name
    bool has_control = false;
    for (size_t i = 0; i < p->numAttributes; i++) {
        CUpti_PCSamplingConfigurationInfo *attribute = &p->pPCSamplingConfigurationInfo[i];
        __auto_type value = attribute->attributeData;
        switch (attribute->attributeType) {
            case TYPE(SAMPLING_PERIOD):
                require(value.samplingPeriodData.samplingPeriod >= 5 &&
                            value.samplingPeriodData.samplingPeriod <= 31,
                        "the period is not from 5 to 31");
                break;
            case TYPE(STALL_REASON):
                collect(value.stallReasonData.pStallReasonIndex,
                        value.stallReasonData.stallReasonCount);
                break;
            case TYPE(HARDWARE_BUFFER_SIZE):
                require(value.hardwareBufferSizeData.hardwareBufferSize, "the buffer is empty");
                break;
            case TYPE(COLLECTION_MODE):
                require(value.collectionModeData.collectionMode ==
                            CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS,
                        "only continuous sampling is mocked");
                break;
            case TYPE(ENABLE_START_STOP_CONTROL):
                has_control = value.enableStartStopControlData.enableStartStopControl;
                break;
            case TYPE(SAMPLING_DATA_BUFFER):
                sampler.data = value.samplingDataBufferData.samplingDataBuffer;
                break;
            default:
                require(false, "that attribute of sampling is not mocked");
        }
        attribute->attributeStatus = CUPTI_SUCCESS;
    }
    require(has_control && sampler.data, "sampling has no buffer, or cannot be started by hand");
    require(sampler.data->size == sizeof *sampler.data, "CUpti_PCSamplingData has a wrong size");
    sampler.state = CONFIGURED;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *p) {
    ENTER_IN(sampler.state == CONFIGURED, CUpti_PCSamplingStartParams, p);
    memset(sampled, 0, sizeof sampled);
    mock_sampler = sample;
    sampler.state = STARTED;
    return CUPTI_SUCCESS;
}

// The samples count under the total, under their reason, and again under its `_not_issued` twin.
static void report(const Kernel *code, const Stall *stall, unsigned launches) {
    CUpti_PCSamplingData *data = sampler.data;
    require(data->totalNumPcs < data->collectNumPcs, "more instructions than fit are not mocked");
    CUpti_PCSamplingPCData *instruction = &data->pPcData[data->totalNumPcs++];
    require(instruction->size == sizeof *instruction, "CUpti_PCSamplingPCData has a wrong size");
    instruction->functionName = (char *)code->symbol;
    instruction->pcOffset = stall->offset;
    instruction->stallReasonCount = 0;
    char name[CUPTI_STALL_REASON_STRING_SIZE];
    snprintf(name, sizeof name, PREFIX "%s", stall->reason);
    for (uint32_t i = 0; i < REASON_COUNT; i++) {
        if (!sampler.collects[i] || (i > 0 && !strstr(REASONS[i], name))) continue;
        instruction->stallReason[instruction->stallReasonCount++] =
            (CUpti_PCSamplingStallReason){FIRST_INDEX + i, stall->samples * launches};
    }
    data->totalSamples += stall->samples * launches;
}

// As on a real GPU, this puts the samples in the configured buffer, and leaves none to be fetched.
CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams *p) {
    ENTER_IN(sampler.state == STARTED, CUpti_PCSamplingStopParams, p);
    mock_sampler = NULL;
    sampler.state = STOPPED;
    sampler.data->totalNumPcs = sampler.data->totalSamples = 0;
    for (size_t i = 0; i < MOST_KERNELS && sampled[i].code; i++) {
        const Kernel *code = sampled[i].code;
        const Stall *stall = code->profile ? code->profile->stalls : ASLEEP;
        for (; stall->reason; stall++) report(code, stall, sampled[i].launches);
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *p) {
    ENTER_IN(sampler.state == STOPPED, CUpti_PCSamplingGetDataParams, p);
    CUpti_PCSamplingData *data = p->pcSamplingData;
    require(data->size == sizeof *data, "CUpti_PCSamplingData has a wrong size");
    data->totalNumPcs = data->remainingNumPcs = data->totalSamples = 0;
    return CUPTI_SUCCESS;
}

// The lines are those in the profile of the sampled kernel that has this name.
CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams *p) {
    ENTER();
    CHECK_SIZE(CUpti_GetSassToSourceCorrelationParams, p);
    require(p->cubinSize > 4 && memcmp(p->cubin, "\177ELF", 4) == 0, "that is not a cubin");
    for (size_t i = 0; i < MOST_KERNELS && sampled[i].code; i++) {
        const Kernel *code = sampled[i].code;
        if (!code->profile || strcmp(code->symbol, p->functionName) != 0) continue;
        for (const Stall *stall = code->profile->stalls; stall->reason; stall++) {
            if (stall->offset != p->pcOffset) continue;
            p->lineNumber = stall->line;
            p->fileName = strdup(code->profile->file);
            p->dirName = strdup("/mock");
            return CUPTI_SUCCESS;
        }
    }
    return CUPTI_ERROR_INVALID_PARAMETER;
}
