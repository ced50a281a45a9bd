// What each API offers to the programs that test stacks and pauses, in C and in Python.
#pragma once

void open_device(void);
// Runs a kernel called `work` once, and waits for it. One thread calls it at a time.
void launch_and_wait(void);

// launching.c

// Step N launches 2 to the N times, once the folder `STEPS` has a file of that name. The file -1
// ends it.
void serve(void);
