// The mock's kernels are C functions. Its cubin is a shared library that lists them as `kernels`.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MOST_PARAMETERS = 8, MOST_PARAMETER_BYTES = 8 * MOST_PARAMETERS };

typedef struct {
    const char *metric;
    double value;
} Counter;

// The samples that each launch has at one instruction, for one stall reason.
typedef struct {
    uint64_t offset;
    unsigned line;
    const char *reason;
    unsigned samples;
} Stall;

// What CUPTI finds in a kernel. Each list ends with zeros.
typedef struct {
    // They come from DRAM only if the cache does not hold them.
    double input_bytes;
    const Counter *counters;
    const char *file;
    const Stall *stalls;
} Profile;

typedef struct {
    // Null at the end of a list.
    const char *symbol;
    // Runs a block of a grid in one dimension. The parameters are a structure.
    void (*run)(const void *parameters, size_t block, size_t threads);
    // How long a launch takes on the device's clock.
    uint64_t ns;
    // The size of each parameter, which is also its alignment; then zeros.
    size_t sizes[MOST_PARAMETERS];
    // It may be null.
    const Profile *profile;
} Kernel;
