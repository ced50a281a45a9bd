// The system clock, which shares neither its rate nor its origin with the host's.

#include <time.h>

#include "simulator.h"

static const uint64_t NS_PER_SECOND = 1000000000, ORIGIN = 0x123456789abcd;

uint64_t clock_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ORIGIN + (now.tv_sec * NS_PER_SECOND + now.tv_nsec) / NS_PER_TICK;
}

void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

// `HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR`, which the oldest headers lack.
enum { INTERFACE_MINOR_VERSION = 0x208 };

hsa_status_t sim_system_get_info(hsa_system_info_t attribute, void *value) {
    if (!runtime_generation) return HSA_STATUS_ERROR_NOT_INITIALIZED;
    switch ((int)attribute) {
        case INTERFACE_MINOR_VERSION:
            if (!release()->interface) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
            *(uint16_t *)value = release()->interface;
            return HSA_STATUS_SUCCESS;
        case HSA_SYSTEM_INFO_TIMESTAMP:
            *(uint64_t *)value = clock_ticks();
            return HSA_STATUS_SUCCESS;
        case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
            *(uint64_t *)value = NS_PER_SECOND / NS_PER_TICK;
            return HSA_STATUS_SUCCESS;
        default:
            return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}
