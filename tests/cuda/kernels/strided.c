// A kernel whose profile is that of strided loads. `EDIT` names the time that it takes.

#include "../driver/kernel.h"

enum { original = 40960, at_floor = 11000 };

// Its profile is for this many threads, which each load and store one float.
enum { THREADS = 1 << 18, BYTES = 4 * THREADS, WARPS = THREADS / 32 };

typedef struct {
    const float *from;
    float *to;
} Parameters;

// Only a block's first float is stored, which keeps the many launches quick.
static void run(const void *parameters, size_t block, size_t threads) {
    const Parameters *p = parameters;
    p->to[block * threads] = 2 * p->from[block * threads];
}

// Its machine code, of which only the opcodes count: S2R, LDG, FMUL, STG and EXIT.
__attribute__((section(".sass")))
const uint64_t strided[][2] = {{0x7919}, {0x7981}, {0x7220}, {0x7986}, {0x794d}};

static const Counter COUNTERS[] = {
    {"dram__bytes_write.sum", BYTES},
    {"smsp__sass_data_bytes_mem_global_op_ld.sum", BYTES},
    {"smsp__sass_data_bytes_mem_global_op_st.sum", BYTES},
    {"l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", THREADS},
    {"l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", BYTES / 32},
    {"smsp__inst_executed.sum", 5 * WARPS},
    {"smsp__thread_inst_executed.sum", 5 * THREADS},
    {"smsp__sass_thread_inst_executed_op_fmul_pred_on.sum", THREADS},
    {0},
};

// Warps wait for the load on line 11 at the multiplication on line 12.
static const Stall STALLS[] = {
    {0x00, 10, "wait", 2},
    {0x10, 11, "lg_throttle", 2},
    {0x20, 12, "long_scoreboard", 9},
    {0x30, 12, "drain", 3},
    {0},
};

static const Profile PROFILE = {BYTES, COUNTERS, "strided.cu", STALLS};

const Kernel kernels[] = {{"strided", run, EDIT, {8, 8}, &PROFILE}, {0}};
