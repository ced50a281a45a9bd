// Agents, clocks and signals.

#include "support.h"

hsa_agent_t cpu, gpus[2];

static hsa_status_t note_agent(hsa_agent_t agent, void *data) {
    int *gpu_count = data;
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_CPU) {
        cpu = agent;
    } else if (*gpu_count < 2) {
        gpus[(*gpu_count)++] = agent;
    }
    return HSA_STATUS_SUCCESS;
}

void open_runtime(void) {
    CHECK(hsa_init());
    int gpu_count = 0;
    CHECK(hsa_iterate_agents(note_agent, &gpu_count));
    EXPECT(gpu_count == 2);
}

uint64_t ticks_to_ns(uint64_t ticks) {
    uint64_t frequency;
    CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
    return ticks * (1000 * MS / frequency);
}

uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

void pause_ns(long ns) {
    nanosleep(&(struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND}, NULL);
}

hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

void wait_for_zero(hsa_signal_t signal) {
    hsa_signal_value_t value = hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1,
                                                         UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
    EXPECT(value == 0);
}
