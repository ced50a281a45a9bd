// What differs between releases of ROCm: long batches, kinds of queues, and newer packets and
// copies.

#include <stdlib.h>
#include <string.h>

#include "../support.h"

// The system's real runtime lacks these, and one case runs on that.
#pragma weak hsa_amd_counted_queue_acquire
#pragma weak hsa_amd_counted_queue_release
#pragma weak hsa_amd_memory_async_batch_copy
#pragma weak hsa_amd_queue_create
#pragma weak create_queue_in_a_new_way
#pragma weak queue_priority
#pragma weak queue_cu_mask

static void run_one(hsa_queue_t *queue, const char *symbol) {
    Stream *stream = stream_on(queue);
    DISPATCH(stream, load_kernel(gpus[0], symbol), 1 * US);
    drain(stream, 1);
}

// Two batches that each fill most of the ring, so that the second wraps around it.
static void wrap(uint32_t size, const char *symbol) {
    Kernel kernel = load_kernel(gpus[0], symbol);
    Stream *stream = open_stream(gpus[0], size);
    uint32_t batch = size / 4 * 3;
    for (int round = 1; round <= 2; round++) {
        for (uint32_t i = 0; i < batch; i++) DISPATCH(stream, kernel, 1 * US, .is_silent = true);
        drain(stream, round * batch);
    }
    close_stream(stream);
}

SCENARIO(wrapping_batches) {
    open_runtime();
    wrap(256, "on_a_short_queue.kd");
    wrap(512, "on_a_long_queue.kd");
    CHECK(hsa_shut_down());
}

SCENARIO(cooperative_queue) {
    open_runtime();
    hsa_queue_t *queues[2];
    for (int i = 0; i < 2; i++) {
        CHECK(hsa_queue_create(gpus[0], 64, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, UINT32_MAX,
                               UINT32_MAX, &queues[i]));
    }
    EXPECT(queues[0] == queues[1]);
    CHECK(hsa_queue_destroy(queues[0]));
    run_one(queues[1], "cooperative.kd");
    CHECK(hsa_queue_destroy(queues[1]));
    run_one(open_stream(gpus[0], 64)->queue, "ordinary.kd");
    CHECK(hsa_shut_down());
}

SCENARIO(counted_queue) {
    open_runtime();
    hsa_queue_t *queue;
    CHECK(hsa_amd_counted_queue_acquire(gpus[0], HSA_QUEUE_TYPE_MULTI,
                                        HSA_AMD_QUEUE_PRIORITY_NORMAL, NULL, NULL, 0, &queue));
    run_one(queue, "counted.kd");
    CHECK(hsa_amd_counted_queue_release(queue));
    CHECK(hsa_shut_down());
}

SCENARIO(described_queues) {
    open_runtime();
    uint32_t mask = 0xf0;
    QueueDescriptor plain = {
        .version = 1, .bytes = 4096, .priority = HSA_AMD_QUEUE_PRIORITY_NORMAL};
    QueueDescriptor all[] = {plain, plain, plain, plain};
    all[0].flags = RING_ON_DEVICE;
    all[1].traffic_class = 1;
    all[2].priority = HSA_AMD_QUEUE_PRIORITY_HIGH;
    all[2].cu_mask = &mask;
    all[2].cu_mask_bits = 32;
    all[3].engine = COPY_ENGINE;
    EXPECT(hsa_amd_queue_create(gpus[0], all, 4) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    EXPECT(all[0].queue->size == 64 && !all[1].queue);
    EXPECT(queue_priority(all[2].queue) == all[2].priority && queue_cu_mask(all[2].queue) == mask);
    run_one(all[0].queue, "first.kd");
    run_one(all[2].queue, "urgent.kd");
    drain(stream_on(all[3].queue), 0);
    CHECK(hsa_shut_down());
}

SCENARIO(unknown_queue) {
    open_runtime();
    run_one(open_stream(gpus[0], 64)->queue, "seen.kd");
    run_one(create_queue_in_a_new_way(gpus[0]), "unseen.kd");
    CHECK(hsa_shut_down());
}

// As a program looks to a tool if it writes to its queue without calling the runtime.
SCENARIO(hidden_queue) {
    open_runtime();
    load_kernel(gpus[0], "unseen.kd");
    create_queue_in_a_new_way(gpus[0]);
    CHECK(hsa_shut_down());
}

SCENARIO(extended_packets) {
    open_runtime();
    Kernel kernel = load_kernel(gpus[0], "clustered.kd");
    Stream *stream = open_stream(gpus[0], 64);
    hsa_signal_t signal = new_signal(1);
    submit(stream, HSA_PACKET_TYPE_VENDOR_SPECIFIC,
           (hsa_barrier_and_packet_t){.reserved0 = BARRIER_VALUE_FORMAT});
    DISPATCH(stream, kernel, 2 * US, .grid = {70000, 3, 5}, .cluster = {2, 4, 1},
             .workgroup = {64, 2, 1}, .signal = signal);
    wait_for_zero(signal);
    drain(stream, 1);
    CHECK(hsa_shut_down());
}

// One batch of a copy of 3000 bytes, and one of 500 bytes and a list of 100 and 200.
SCENARIO(batch_copies) {
    open_runtime();
    static char from[4000], to[4000];
    memset(from, 7, sizeof from);
    hsa_signal_t signal = new_signal(1);
    CopyOperation single = {.version = 1,
                            .signal = signal,
                            .from = from,
                            .from_agent = cpu,
                            .to = to,
                            .to_agent = gpus[0],
                            .bytes = 3000};
    CHECK(hsa_amd_memory_async_batch_copy(&single, 1, 0, NULL));
    wait_for_zero(signal);

    hsa_signal_store_screlease(signal, 2);
    CopyOperation both[] = {single, single};
    both[0].to = to + 3000;
    both[0].bytes = 500;
    both[1].entries = 2;
    both[1].from = (void *[]){from, from};
    both[1].to = (void *[]){to + 3500, to + 3600};
    both[1].to_agents = (hsa_agent_t[]){gpus[0], gpus[0]};
    both[1].sizes = (size_t[]){100, 200};
    CHECK(hsa_amd_memory_async_batch_copy(both, 2, 0, NULL));
    wait_for_zero(signal);
    EXPECT(memcmp(from, to, 3800) == 0 && to[3800] == 0);
    CHECK(hsa_shut_down());
}
