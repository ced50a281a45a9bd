#include "../../harness/c/launcher.h"

#include "support.h"

void open_device(void) {
    use_device(0);
}

void launch_and_wait(void) {
    use_device(0);
    launch(KERNEL("work", .ns = 1000), NULL, 1);
    CHECK(cuStreamSynchronize(NULL));
}
