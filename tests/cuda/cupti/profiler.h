// What the two halves of the mock profiler share.
#pragma once

#include "mock.h"

#if HAS_RANGE_PROFILER
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#endif

// Begins a call that takes a structure. The size may take in the padding after the last field.
#define ENTER_WITH(Type, p) ENTER_WITH_AT_LEAST(Type, p, Type##_STRUCT_SIZE)
// The same for one that has grown since 12.9, when it ended with `field`. Its size tells CUPTI
// which fields a client knows.
#define ENTER_WITH_GROWN(Type, p, field) \
    ENTER_WITH_AT_LEAST(Type, p, CUPTI_PROFILER_STRUCT_SIZE(Type, field))
#define ENTER_WITH_AT_LEAST(Type, p, size)                                       \
    ENTER();                                                                     \
    require(p->structSize >= size && p->structSize <= sizeof(Type) && !p->pPriv, \
            #Type " has a wrong structSize or pPriv")

enum { MOST_RANGES = 16, IMAGE_MARK = 0x5EED };
#define CHIP "MOCK100"

// A configuration image: the metrics' names, each between commas.
typedef struct {
    char names[4096];
    size_t passes;
} Config;

// A counter data image.
typedef struct {
    int mark;
    Config config;
    size_t count;
    struct CUfunc_st kernels[MOST_RANGES];
} CounterData;
