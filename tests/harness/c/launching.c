// Scenarios that are the same on every API.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher.h"
#include "scenario.h"

// Counting after each call keeps the compiler from turning it into a jump.
static volatile int returns;
#define FRAME __attribute__((noinline, noclone)) static

FRAME void inner(int times) {
    for (int i = 0; i < times; i++) launch_and_wait();
    returns++;
}

FRAME void outer(void) {
    inner(2);
    returns++;
}

FRAME void *on_thread(void *unused) {
    inner(4);
    returns++;
    return unused;
}

FRAME void at_exit(void) {
    inner(8);
    returns++;
}

SCENARIO(nested_calls) {
    open_device();
    inner(1);
    outer();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, on_thread, NULL));
    CHECK(pthread_join(thread, NULL));
    CHECK(atexit(at_exit));
}

// Only Vulkan can be used in a child of a process that has used it.
SCENARIO(same_calls_in_a_child) {
    open_device();
    for (int round = 0; round < 2; round++) {
        pid_t child = round == 0 ? -1 : fork();
        if (child == 0) open_device();
        outer();
        if (child == 0) exit(0);
        int status;
        EXPECT(round == 0 || (waitpid(child, &status, 0) == child && status == 0));
    }
}

static bool is_asked_for(int step) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", getenv("STEPS"), step);
    return access(path, F_OK) == 0;
}

void serve(void) {
    for (int step = 0; !is_asked_for(-1); step++) {
        printf("waiting for %d\n", step);
        fflush(stdout);
        while (!is_asked_for(step) && !is_asked_for(-1)) usleep(2000);
        if (is_asked_for(step)) inner(1 << step);
    }
}

SCENARIO(server) {
    open_device();
    serve();
}
