// What the parts of the mock driver share. Work runs at once, on the thread that asks for it.
#pragma once

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../../harness/c/faults.h"
#include "work.h"

// driver.c

// Makes a call in the current context, by way of CUPTI if one is in use.
CUresult tell(Call call);
// Zeros. It aborts if there is no room.
void *new_object(size_t bytes);

// execution.c

// A launch with its own copy of the parameters.
typedef struct {
    CUfunction function;
    size_t blocks, threads;
    _Alignas(8) char parameters[MOST_PARAMETER_BYTES];
} Launch;

// Only work advances it, so times are the same in every run.
extern _Atomic uint64_t device_ns;
// Once a kernel has faulted, every wait fails.
extern _Atomic CUresult sticky_error;
Launch new_launch(CUfunction function, size_t blocks, size_t threads, void **arguments);
void run_launch(const Launch *launch);

// graphs.c

void run_graph(CUgraph graph);
void capture_call(const Call *call);

// memory.c

// Memory of which `cuMemGetAddressRange` knows nothing, as it does not of a graph's.
CUdeviceptr allocate_unlisted(size_t bytes);
void copy_memory(CUdeviceptr to, CUdeviceptr from, size_t bytes);
void fill_memory(CUdeviceptr to, unsigned value, size_t unit, size_t count);

// modules.c

size_t parameter_offset(const Kernel *kernel, size_t index);

// ptx.c

// Stand-ins for the kernels that gpulap itself brings as PTX.
extern const Kernel PTX_KERNELS[];
