// Just enough CUDA for the scenarios. Whatever goes wrong ends the program with status 1.
#pragma once

#include "../../harness/c/scenario.h"
#include "../driver/work.h"

enum { US = 1000, MS = 1000 * US };

#define KERNEL(...) (&(struct CUfunc_st){.symbol = __VA_ARGS__})

// Calls `cuInit`, and makes the device's context this thread's.
CUcontext use_device(int device);
CUstream new_stream(void);
// Loads the cubin that the variable `CUBIN` names.
CUmodule load_module(void);
// Launches one thread, so many times.
void launch(CUfunction kernel, CUstream stream, int times);
void pause_ms(int ms);
