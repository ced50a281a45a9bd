// What the parts of the mock CUPTI share.
#pragma once

#include <cupti.h>

#include "../../harness/c/faults.h"
#include "../driver/work.h"

// Each version's records.
#if CUDA_VERSION >= 13050
typedef CUpti_ActivityKernel13 KernelRecord;
typedef CUpti_ActivityMemcpy7 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP5 PeerCopyRecord;
typedef CUpti_ActivityMemset5 FillRecord;
typedef CUpti_ActivityMemory4 MemoryRecord;
#elif CUDA_VERSION >= 12090
#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 KernelRecord;
#else
typedef CUpti_ActivityKernel9 KernelRecord;
#endif
typedef CUpti_ActivityMemcpy6 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP4 PeerCopyRecord;
typedef CUpti_ActivityMemset4 FillRecord;
typedef CUpti_ActivityMemory4 MemoryRecord;
#else
typedef CUpti_ActivityKernel9 KernelRecord;
typedef CUpti_ActivityMemcpy5 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP4 PeerCopyRecord;
typedef CUpti_ActivityMemset4 FillRecord;
typedef CUpti_ActivityMemory3 MemoryRecord;
#endif

#define HAS_RANGE_PROFILER (CUDA_VERSION >= 12060)

// library.c

// Every call that changes state begins so. It holds the one lock until its function returns.
#define ENTER() __attribute__((cleanup(leave), unused)) int entered = enter()
int enter(void);
void leave(const int *entered);
uint64_t now(void);

// buffers.c

void add_record(const void *record);
void hold_back(bool is_held);
void drop_record(void);
bool has_buffer_callbacks(void);

// activity.c

// `node` is 0 outside a graph.
void record_work(const Call *call, uint64_t node, uint32_t correlation);

// callbacks.c

void observe(const Call *call);
void observe_node(CUgraphNode node, CUgraphNode original);
void observe_other(const char *function, void *arguments, const CUresult *result);

// ranges.c

bool count_kernel(const Call *call, uint32_t correlation);

// sampling.c

bool is_sampling(void);
