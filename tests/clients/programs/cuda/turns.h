// Takes turns with the other processes of a benchmark. benches/suite/src/turns.rs hands them out.

#pragma once

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int turns_socket = -1;

static inline void require_for_turns(int status, const char *what) {
    if (status == 0) return;
    perror(what);
    exit(1);
}

// This moves only the calling thread, so a profiler's own threads keep the other cores.
static inline void move_to_last_core(void) {
    cpu_set_t cores;
    require_for_turns(sched_getaffinity(0, sizeof cores, &cores), "sched_getaffinity");
    for (int core = 0; CPU_COUNT(&cores) > 1; core++) CPU_CLR(core, &cores);
    require_for_turns(sched_setaffinity(0, sizeof cores, &cores), "sched_setaffinity");
}

// Ends this process's turn, if it has one, and waits for its next.
static inline void wait_for_turn(void) {
    const char *path = getenv("GPULAP_BENCH_TURNS");
    if (!path) return;
    if (turns_socket < 0) {
        move_to_last_core();
        struct sockaddr_un address = {AF_UNIX, ""};
        snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
        turns_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        require_for_turns(connect(turns_socket, (struct sockaddr *)&address, sizeof address), path);
    }
    char byte = 0;
    if (write(turns_socket, &byte, 1) != 1 || read(turns_socket, &byte, 1) != 1) {
        fputs("the benchmark has stopped handing out turns\n", stderr);
        exit(1);
    }
}

// Ends the last turn, and waits until the others have had theirs, since exiting would disturb them.
static inline void end_turns(void) {
    char byte;
    if (turns_socket < 0) return;
    shutdown(turns_socket, SHUT_WR);
    while (read(turns_socket, &byte, 1) > 0) continue;
}
