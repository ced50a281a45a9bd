// The functions that are simulated: each one's table, result, name, parameters and arguments.
#pragma once

#include <hsa.h>
#include <hsa_ext_amd.h>

#include "newer.h"

// Copies on a chosen engine came after ROCm 5.2, and moved the later slots of AMD's table.
#define HAS_COPY_ENGINES (HSA_AMD_INTERFACE_VERSION_MINOR > 0)

// clang-format off
#if HAS_COPY_ENGINES
#define ENGINE_FUNCTIONS(X) \
    X(amd, hsa_status_t, amd_memory_async_copy_on_engine, \
      (void *a, hsa_agent_t b, const void *c, hsa_agent_t d, size_t e, uint32_t f, \
       const hsa_signal_t *g, hsa_signal_t h, hsa_amd_sdma_engine_id_t i, bool j), \
      (a, b, c, d, e, f, g, h, i, j))
#else
#define ENGINE_FUNCTIONS(X)
#endif

#define EXPORTED_FUNCTIONS(X) \
    X(core, hsa_status_t, init, (void), ()) \
    X(core, hsa_status_t, shut_down, (void), ()) \
    X(core, hsa_status_t, system_get_info, (hsa_system_info_t a, void *b), (a, b)) \
    X(core, hsa_status_t, iterate_agents, (hsa_status_t (*a)(hsa_agent_t, void *), void *b), \
      (a, b)) \
    X(core, hsa_status_t, agent_get_info, (hsa_agent_t a, hsa_agent_info_t b, void *c), (a, b, c)) \
    X(core, hsa_status_t, queue_create, \
      (hsa_agent_t a, uint32_t b, hsa_queue_type32_t c, QueueCallback d, void *e, uint32_t f, \
       uint32_t g, hsa_queue_t **h), \
      (a, b, c, d, e, f, g, h)) \
    X(core, hsa_status_t, queue_destroy, (hsa_queue_t *a), (a)) \
    X(core, uint64_t, queue_load_read_index_scacquire, (const hsa_queue_t *a), (a)) \
    X(core, uint64_t, queue_load_write_index_relaxed, (const hsa_queue_t *a), (a)) \
    X(core, uint64_t, queue_add_write_index_relaxed, (const hsa_queue_t *a, uint64_t b), (a, b)) \
    X(core, hsa_status_t, memory_free, (void *a), (a)) \
    X(core, hsa_status_t, signal_create, \
      (hsa_signal_value_t a, uint32_t b, const hsa_agent_t *c, hsa_signal_t *d), (a, b, c, d)) \
    X(core, hsa_status_t, signal_destroy, (hsa_signal_t a), (a)) \
    X(core, hsa_signal_value_t, signal_load_scacquire, (hsa_signal_t a), (a)) \
    X(core, void, signal_store_screlease, (hsa_signal_t a, hsa_signal_value_t b), (a, b)) \
    X(core, void, signal_subtract_screlease, (hsa_signal_t a, hsa_signal_value_t b), (a, b)) \
    X(core, hsa_signal_value_t, signal_wait_scacquire, \
      (hsa_signal_t a, hsa_signal_condition_t b, hsa_signal_value_t c, uint64_t d, \
       hsa_wait_state_t e), \
      (a, b, c, d, e)) \
    X(core, hsa_status_t, code_object_reader_create_from_memory, \
      (const void *a, size_t b, hsa_code_object_reader_t *c), (a, b, c)) \
    X(core, hsa_status_t, code_object_reader_destroy, (hsa_code_object_reader_t a), (a)) \
    X(core, hsa_status_t, executable_create_alt, \
      (hsa_profile_t a, hsa_default_float_rounding_mode_t b, const char *c, hsa_executable_t *d), \
      (a, b, c, d)) \
    X(core, hsa_status_t, executable_load_agent_code_object, \
      (hsa_executable_t a, hsa_agent_t b, hsa_code_object_reader_t c, const char *d, \
       hsa_loaded_code_object_t *e), \
      (a, b, c, d, e)) \
    X(core, hsa_status_t, executable_freeze, (hsa_executable_t a, const char *b), (a, b)) \
    X(core, hsa_status_t, executable_destroy, (hsa_executable_t a), (a)) \
    X(core, hsa_status_t, executable_get_symbol_by_name, \
      (hsa_executable_t a, const char *b, const hsa_agent_t *c, hsa_executable_symbol_t *d), \
      (a, b, c, d)) \
    X(core, hsa_status_t, executable_iterate_symbols, \
      (hsa_executable_t a, SymbolCallback b, void *c), (a, b, c)) \
    X(core, hsa_status_t, executable_symbol_get_info, \
      (hsa_executable_symbol_t a, hsa_executable_symbol_info_t b, void *c), (a, b, c)) \
    X(amd, hsa_status_t, amd_signal_create, \
      (hsa_signal_value_t a, uint32_t b, const hsa_agent_t *c, uint64_t d, hsa_signal_t *e), \
      (a, b, c, d, e)) \
    X(amd, hsa_status_t, amd_signal_async_handler, \
      (hsa_signal_t a, hsa_signal_condition_t b, hsa_signal_value_t c, hsa_amd_signal_handler d, \
       void *e), \
      (a, b, c, d, e)) \
    X(amd, hsa_status_t, amd_queue_set_priority, (hsa_queue_t *a, hsa_amd_queue_priority_t b), \
      (a, b)) \
    X(amd, hsa_status_t, amd_queue_cu_set_mask, \
      (const hsa_queue_t *a, uint32_t b, const uint32_t *c), (a, b, c)) \
    X(amd, hsa_status_t, amd_profiling_set_profiler_enabled, (hsa_queue_t *a, int b), (a, b)) \
    X(amd, hsa_status_t, amd_profiling_async_copy_enable, (bool a), (a)) \
    X(amd, hsa_status_t, amd_profiling_get_dispatch_time, \
      (hsa_agent_t a, hsa_signal_t b, hsa_amd_profiling_dispatch_time_t *c), (a, b, c)) \
    X(amd, hsa_status_t, amd_profiling_get_async_copy_time, \
      (hsa_signal_t a, hsa_amd_profiling_async_copy_time_t *b), (a, b)) \
    X(amd, hsa_status_t, amd_agent_iterate_memory_pools, \
      (hsa_agent_t a, hsa_status_t (*b)(hsa_amd_memory_pool_t, void *), void *c), (a, b, c)) \
    X(amd, hsa_status_t, amd_memory_pool_get_info, \
      (hsa_amd_memory_pool_t a, hsa_amd_memory_pool_info_t b, void *c), (a, b, c)) \
    X(amd, hsa_status_t, amd_memory_pool_allocate, \
      (hsa_amd_memory_pool_t a, size_t b, uint32_t c, void **d), (a, b, c, d)) \
    X(amd, hsa_status_t, amd_memory_pool_free, (void *a), (a)) \
    X(amd, hsa_status_t, amd_memory_async_copy, \
      (void *a, hsa_agent_t b, const void *c, hsa_agent_t d, size_t e, uint32_t f, \
       const hsa_signal_t *g, hsa_signal_t h), \
      (a, b, c, d, e, f, g, h)) \
    X(amd, hsa_status_t, amd_memory_async_copy_rect, \
      (const hsa_pitched_ptr_t *a, const hsa_dim3_t *b, const hsa_pitched_ptr_t *c, \
       const hsa_dim3_t *d, const hsa_dim3_t *e, hsa_agent_t f, hsa_amd_copy_direction_t g, \
       uint32_t h, const hsa_signal_t *i, hsa_signal_t j), \
      (a, b, c, d, e, f, g, h, i, j)) \
    ENGINE_FUNCTIONS(X)
// clang-format on

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*QueueCallback)(hsa_status_t, hsa_queue_t *, void *);
typedef hsa_status_t (*SymbolCallback)(hsa_executable_t, hsa_executable_symbol_t, void *);
typedef void (*Writer)(const void *packets, uint64_t count);
typedef void (*Interceptor)(const void *packets, uint64_t count, uint64_t index, void *data,
                            Writer writer);

#define DECLARE(table, result, name, parameters, arguments) result sim_##name parameters;
EXPORTED_FUNCTIONS(DECLARE)

// As in ROCR, only the table leads to these two.
__typeof__(hsa_queue_create) sim_amd_queue_intercept_create;
hsa_status_t sim_amd_queue_intercept_register(hsa_queue_t *queue, Interceptor call, void *data);

// How an intercepting queue hands over the packets that are ready, if they wrap around its ring.
typedef enum { ONE_PACKET, UP_TO_THE_END, PAST_THE_END, STAGED_IN_256, STAGED } Batches;

enum { MOST_SLOTS = 100 };

typedef struct {
    const char *name;
    // Of AMD's table. Zeros leave it as the headers have it.
    uint32_t major, slots;
    // The minor version of AMD's interface. With zero, a query for it fails.
    uint16_t interface;
    Batches batches;
} Release;

// The one that `SIMULATOR_RELEASE` names.
const Release *release(void);

// Undoes what tools did to the table.
void table_reset(void);
// Calls a tool's `OnLoad` with the table, and gives its answer.
bool table_offer(void *on_load);

#include "../../harness/c/faults.h"

#ifdef __cplusplus
}
#endif
