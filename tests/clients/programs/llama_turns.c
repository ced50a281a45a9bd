// Preloaded into llama-bench, this makes each repetition wait for its turn.
// llama-bench clears the context's memory just before it starts a repetition's clock.

#define _GNU_SOURCE

#include <dlfcn.h>
#include <llama.h>

#include "cuda/turns.h"

// The warm-up, and the first repetition, which builds pipelines that the warm-up did not need.
enum { UNTIMED_CLEARS = 2 };

void llama_memory_clear(llama_memory_t memory, bool clears_data) {
    static int clears;
    if (++clears > UNTIMED_CLEARS) wait_for_turn();
    void (*original)(llama_memory_t, bool) = dlsym(RTLD_NEXT, __func__);
    original(memory, clears_data);
}

void llama_free(struct llama_context *context) {
    end_turns();
    void (*original)(struct llama_context *) = dlsym(RTLD_NEXT, __func__);
    original(context);
}
