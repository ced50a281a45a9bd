// Kernels on streams and in graphs.

#include "../support.h"

SCENARIO(two_kernels) {
    use_device(0);
    for (int i = 0; i < 200; i++) {
        launch(KERNEL("short", .ns = 1000), NULL, 1);
        launch(KERNEL("long", .ns = 3000), NULL, 1);
    }
}

SCENARIO(shapes) {
    use_device(0);
    CUfunction axpy = KERNEL("_Z4axpyIfEvPT_i", .ns = 2000, .registers = 40, .shared_bytes = 1024);
    CHECK(cuLaunchKernel(axpy, 70000, 3, 2, 64, 4, 2, 512, NULL, NULL, NULL));
    CHECK(cuLaunchKernel(axpy, 5, 1, 1, 64, 4, 2, 512, NULL, NULL, NULL));
}

// As with Triton's builds, each module has a copy of one symbol.
SCENARIO(two_builds) {
    static const char heavy[] = "churn", light[] = "churn";
    use_device(0);
    for (int i = 0; i < 10; i++) {
        launch(KERNEL(heavy, .ns = 9000, .registers = 24), NULL, 1);
        launch(KERNEL(light, .ns = 1000, .registers = 24), NULL, 1);
    }
}

SCENARIO(dependent_launches) {
    use_device(0);
    for (int i = 0; i < 3; i++) {
        launch(KERNEL("heavy", .ns = 60000ull * MS), NULL, 1);
        launch(KERNEL("light", .ns = 1000, .is_dependent = true), NULL, 2);
    }
}

// The kernels are long enough to overlap however slowly the host launches them.
SCENARIO(two_streams) {
    use_device(0);
    launch(KERNEL("left", .ns = 60000ull * MS), new_stream(), 1);
    launch(KERNEL("right", .ns = 60000ull * MS), new_stream(), 1);
}

// The same, but their records come only once they have ended, even if one runs after the other.
SCENARIO(two_awaited_streams) {
    use_device(0);
    launch(KERNEL("left", .ns = 100 * MS, .fate = ENDS_WHEN_AWAITED), new_stream(), 1);
    launch(KERNEL("right", .ns = 100 * MS, .fate = ENDS_WHEN_AWAITED), new_stream(), 1);
    pause_ms(201);
    CHECK(cuStreamSynchronize(NULL));
}

SCENARIO(many_streams) {
    use_device(0);
    CUfunction request = KERNEL("request", .ns = 1000);
    for (int i = 0; i < 1100; i++) launch(request, new_stream(), 1);
}

SCENARIO(two_devices) {
    use_device(1);
    launch(KERNEL("on_second", .ns = 1000), NULL, 2);
    use_device(0);
    launch(KERNEL("on_first", .ns = 1000), NULL, 3);
}

SCENARIO(graph) {
    use_device(0);
    CUfunction outer = KERNEL("outer", .ns = 1000), inner = KERNEL("inner", .ns = 2000);
    struct CUgraphExec_st row = {.count = 3, .nodes = (CUfunction[]){outer, inner, outer}};
    for (int i = 0; i < 5; i++) CHECK(cuGraphLaunch(&row, NULL));
}

// More records than any one buffer holds.
SCENARIO(flood) {
    use_device(0);
    for (int i = 0; i < 10; i++) {
        launch(KERNEL("tiny", .ns = 100), NULL, 5000);
        pause_ms(20);
    }
}

SCENARIO(zero_times) {
    use_device(0);
    launch(KERNEL("timed", .ns = 1000), NULL, 3);
    launch(KERNEL("blank", .fate = ZERO_TIMES), NULL, 2);
}

SCENARIO(dropped) {
    use_device(0);
    launch(KERNEL("kept", .ns = 1000), NULL, 3);
    launch(KERNEL("lost", .fate = DROPPED), NULL, 7);
}
