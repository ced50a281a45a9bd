// Launches of one kernel, in a graph and outside it.

#include "../support.h"

SCENARIO(beside_a_graph) {
    use_device(0);
    CUfunction usual = KERNEL("step", .ns = 2000);
    struct CUgraphExec_st row = {.count = 3, .nodes = (CUfunction[]){usual, usual, usual}};
    launch(KERNEL("step", .ns = 9000), NULL, 1);
    CHECK(cuGraphLaunch(&row, NULL));
    launch(usual, NULL, 4);
}
