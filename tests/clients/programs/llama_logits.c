// Prints a hash of every logit that llama.cpp computes for a fixed prompt and the tokens after it.
// llama-bench runs the same kernels, but shows nothing of what they compute.

#include <inttypes.h>
#include <llama.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PROMPT = 32, GENERATED = 4 };

static void require(bool condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "llama-logits: %s\n", complaint);
        exit(1);
    }
}

// FNV-1a.
static uint64_t mix(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: llama-logits MODEL");
    llama_backend_init();
    struct llama_model_params on_gpu = llama_model_default_params();
    on_gpu.n_gpu_layers = 99;
    struct llama_model *model = llama_model_load_from_file(argv[1], on_gpu);
    require(model, "cannot load the model");
    struct llama_context *context = llama_init_from_model(model, llama_context_default_params());
    require(context, "cannot make a context");
    int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));

    llama_token tokens[PROMPT];
    for (int i = 0; i < PROMPT; i++) tokens[i] = i * 31 % vocabulary;
    uint64_t hash = 0xcbf29ce484222325;
    for (int step = 0; step <= GENERATED; step++) {
        int failed = llama_decode(context, llama_batch_get_one(tokens, step == 0 ? PROMPT : 1));
        require(!failed, "cannot decode");
        const float *logits = llama_get_logits_ith(context, -1);
        int best = 0, worst = 0;
        for (int token = 0; token < vocabulary; token++) {
            require(isfinite(logits[token]), "a logit is not finite, so the hash proves nothing");
            if (logits[token] > logits[best]) best = token;
            if (logits[token] < logits[worst]) worst = token;
        }
        require(best != worst, "all logits are equal, so the hash proves nothing");
        hash = mix(hash, logits, vocabulary * sizeof *logits);
        tokens[0] = best;
    }
    printf("0x%016" PRIx64 "\n", hash);
    llama_free(context);
    llama_model_free(model);
}
