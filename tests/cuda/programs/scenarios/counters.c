// Kernels whose counters are known.

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../support.h"

SCENARIO(three_limiters) {
    use_device(0);
    for (int i = 0; i < 2; i++) {
        launch(KERNEL("copy", .ns = 1000, .memory_percent = 90, .compute_percent = 10,
                      .other_metrics = 1000 + 2000 * i),
               NULL, 1);
        launch(KERNEL("multiply", .ns = 1000, .memory_percent = 65, .compute_percent = 85), NULL,
               1);
        launch(KERNEL("chase", .ns = 1000, .memory_percent = 20, .compute_percent = 5), NULL, 1);
    }
}

SCENARIO(captured_launch) {
    use_device(0);
    CUfunction copy = KERNEL("copy", .ns = 1000, .memory_percent = 90);
    CUstream stream = new_stream();
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(copy, stream, 1);
    launch(copy, NULL, 1);
}

static void launch_last(void) {
    launch(KERNEL("last", .ns = 1000, .memory_percent = 90), NULL, 1);
}

// The C library has destroyed the thread's storage by the time that it runs exit handlers.
SCENARIO(launch_at_exit) {
    use_device(0);
    launch(KERNEL("first", .ns = 1000), NULL, 1);
    atexit(launch_last);
}

static atomic_bool is_waiting, is_released;

static void wait_for_release(void) {
    is_waiting = true;
    for (int ms = 0; !is_released; ms++) {
        EXPECT(ms < 20000);
        pause_ms(1);
    }
}

static void *release(void *stream) {
    use_device(0);
    while (!is_waiting) pause_ms(1);
    launch(KERNEL("releasing", .ns = 1000), stream, 1);
    is_released = true;
    return NULL;
}

// One launch does not return until another thread has made its own.
SCENARIO(launch_waits_for_another) {
    use_device(0);
    pthread_t other;
    CHECK(pthread_create(&other, NULL, release, new_stream()));
    launch(KERNEL("waiting", .ns = 1000, .while_launching = wait_for_release), NULL, 1);
    CHECK(pthread_join(other, NULL));
}

static void linger(void) {
    is_waiting = true;
    pause_ms(300);
}

static void *launch_graph(void *stream) {
    use_device(0);
    while (!is_waiting) pause_ms(1);
    CUfunction node = KERNEL("node", .ns = 1000);
    CHECK(cuGraphLaunch(&(struct CUgraphExec_st){.count = 1, .nodes = &node}, stream));
    return NULL;
}

// Two other threads launch while one launch is under way.
SCENARIO(launches_at_once) {
    use_device(0);
    pthread_t others[2];
    CHECK(pthread_create(&others[0], NULL, release, new_stream()));
    CHECK(pthread_create(&others[1], NULL, launch_graph, new_stream()));
    launch(KERNEL("slow", .ns = 1000, .memory_percent = 90, .while_launching = linger), NULL, 1);
    for (int i = 0; i < 2; i++) CHECK(pthread_join(others[i], NULL));
}

SCENARIO(cached_data) {
    use_device(0);
    launch(KERNEL("often", .ns = 1000, .memory_percent = 90, .cacheable_bytes = 4096), NULL, 5);
    launch(KERNEL("once", .ns = 1000, .cacheable_bytes = 8192), NULL, 1);
}

// By the host's clock, the measured launch begins before its predecessor ends.
SCENARIO(measured_behind_another) {
    use_device(0);
    launch(KERNEL("earlier", .ns = 20000000000), NULL, 1);
    launch(KERNEL("measured", .ns = 40000000000), NULL, 1);
}
