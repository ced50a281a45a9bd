// Just enough HSA for the scenarios. Whatever goes wrong ends the program with status 1.
#pragma once

#include <hsa_ext_amd.h>
#include <time.h>

#include "../../harness/c/scenario.h"
#include "../simulator/work.h"

enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS };

// host.c

extern hsa_agent_t cpu, gpus[2];

// Calls `hsa_init` and finds the agents.
void open_runtime(void);
uint64_t ticks_to_ns(uint64_t ticks);
uint64_t clock_ns(clockid_t clock);
void pause_ns(long ns);
hsa_signal_t new_signal(hsa_signal_value_t value);
void wait_for_zero(hsa_signal_t signal);

// kernels.c

typedef struct {
    hsa_executable_t executable;
    uint64_t object;
} Kernel;

// Loads an executable that holds this kernel and a variable.
Kernel load_kernel(hsa_agent_t gpu, const char *symbol);

// streams.c

enum { MOST_IN_FLIGHT = 2048 };

// A queue, and the arguments of the dispatches on it.
typedef struct {
    hsa_queue_t *queue;
    _Atomic uint64_t finished;
    Arguments arguments[MOST_IN_FLIGHT];
} Stream;

typedef struct {
    Kernel kernel;
    uint64_t ns;
    hsa_signal_t signal;
    // Clears the barrier bit.
    bool overlaps;
    // Leaves the doorbell to a later packet.
    bool is_silent;
    // Both are 1 by 1 by 1 if left out.
    hsa_dim3_t grid, workgroup;
    // If it is given, the packet is AMD's extended one, and `grid` counts such clusters.
    hsa_dim3_t cluster;
} Dispatch;

Stream *open_stream(hsa_agent_t gpu, uint32_t size);
Stream *stream_on(hsa_queue_t *queue);
void close_stream(Stream *stream);
// Takes a kernel, its duration and then any other fields by name.
#define DISPATCH(stream, code, ...) dispatch(stream, (Dispatch){.kernel = code, .ns = __VA_ARGS__})
void dispatch(Stream *stream, Dispatch what);
// Submits a barrier or a vendor packet with the barrier bit.
void submit(Stream *stream, hsa_packet_type_t type, hsa_barrier_and_packet_t body);
// Holds back what follows on the stream until the returned signal is zero.
hsa_signal_t add_gate(Stream *stream);
// Waits for all that is on the stream, which must by then have finished this many kernels.
void drain(Stream *stream, uint64_t kernels);
