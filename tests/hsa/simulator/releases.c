// The releases that the simulator can stand for, beside the one whose headers it was built with.

#include <stdlib.h>
#include <string.h>

#include "simulator.h"

static const Release RELEASES[] = {
    {"5.5", .major = 1, .slots = 51, .batches = ONE_PACKET},
    {"5.7", .major = 1, .slots = 55, .batches = ONE_PACKET},
    {"7.0", .major = 2, .slots = 74, .batches = ONE_PACKET},
    {"7.1", .major = 2, .slots = 76, .interface = 14, .batches = PAST_THE_END},
    {"7.2.0", .major = 2, .slots = 76, .interface = 15, .batches = PAST_THE_END},
    {"7.2.1", .major = 2, .slots = 76, .interface = 15, .batches = STAGED_IN_256},
    {"newest", .major = 2, .slots = 91, .batches = STAGED},
    {"future", .major = 2, .slots = MOST_SLOTS, .batches = STAGED},
};

const Release *release(void) {
    static const Release OF_HEADERS = {.batches = HAS_COPY_ENGINES ? UP_TO_THE_END : ONE_PACKET};
    const char *name = getenv("SIMULATOR_RELEASE");
    for (size_t i = 0; name && i < sizeof RELEASES / sizeof *RELEASES; i++) {
        if (strcmp(RELEASES[i].name, name) == 0) return &RELEASES[i];
    }
    require(!name, "SIMULATOR_RELEASE names no release");
    return &OF_HEADERS;
}
