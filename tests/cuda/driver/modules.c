// Modules: a shared library in place of a cubin, or PTX whose kernels have stand-ins.

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "parts.h"

enum { MOST_FUNCTIONS = 8, MULTIPROCESSOR_THREADS = 2048 };

struct CUmod_st {
    void *library;
    unsigned count;
    struct CUfunc_st functions[MOST_FUNCTIONS];
};

static void add_function(CUmodule module, const Kernel *code) {
    require(module->count < MOST_FUNCTIONS, "a module has too many kernels");
    CUfunction function = &module->functions[module->count++];
    *function =
        (struct CUfunc_st){code->symbol, code->ns, .registers = 32, .module = module, .code = code};
    if (code->profile) function->cacheable_bytes = code->profile->input_bytes;
}

// The file stays open, so that each module has a name, and so variables, of its own.
static void load_cubin(CUmodule module, const void *image, size_t bytes) {
    char path[64];
    int file = memfd_create("cubin", MFD_CLOEXEC);
    require(write(file, image, bytes) == (ssize_t)bytes, "a cubin cannot be stored");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    module->library = dlopen(path, RTLD_NOW);
    require(module->library, "a cubin is not a shared library");
    const Kernel *code = dlsym(module->library, "kernels");
    for (; code && code->symbol; code++) add_function(module, code);
}

static void load_ptx(CUmodule module, const char *text) {
    for (const Kernel *code = PTX_KERNELS; code->symbol; code++) {
        char entry[64];
        snprintf(entry, sizeof entry, ".entry %s(", code->symbol);
        if (strstr(text, entry)) add_function(module, code);
    }
    require(module->count > 0, "no kernel of that PTX has a stand-in");
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    size_t bytes = 0;
    *module = new_object(sizeof **module);
    if (strncmp(image, ELFMAG, SELFMAG) == 0) {
        const Elf64_Ehdr *header = image;
        bytes = header->e_shoff + header->e_shnum * header->e_shentsize;
        load_cubin(*module, image, bytes);
    } else {
        load_ptx(*module, image);
    }
    return tell((Call){LOAD_MODULE, .address = (uintptr_t)image, .bytes = bytes, .module = module});
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *keys,
                            void **values) {
    require(count == 0 || (keys && values), "a module's options are null");
    return cuModuleLoadData(module, image);
}

// The library stays loaded, since CUPTI's records point to its symbols.
CUresult cuModuleUnload(CUmodule module) {
    free(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    for (unsigned i = 0; i < module->count; i++) {
        *function = &module->functions[i];
        if (strcmp((*function)->symbol, symbol) == 0) return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
    void *variable = module->library ? dlsym(module->library, name) : NULL;
    Dl_info place;
    Elf64_Sym *symbol;
    if (!variable || !dladdr1(variable, &place, (void **)&symbol, RTLD_DL_SYMENT)) {
        return CUDA_ERROR_NOT_FOUND;
    }
    *address = (CUdeviceptr)variable;
    *bytes = symbol->st_size;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *module, CUfunction function) {
    *module = function->module;
    return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    switch (attribute) {
        case CU_FUNC_ATTRIBUTE_NUM_REGS:
            *value = function->registers;
            return CUDA_SUCCESS;
        case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
            *value = function->shared_bytes;
            return CUDA_SUCCESS;
        case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
            *value = 0;
            return CUDA_SUCCESS;
        case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
            return cuDeviceGetAttribute(value, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0);
        case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
            return cuDeviceGetAttribute(value,
                                        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0);
        default:
            return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
    (void)shared_bytes;
    if (!function || threads <= 0) return CUDA_ERROR_INVALID_VALUE;
    *blocks = MULTIPROCESSOR_THREADS / threads;
    return CUDA_SUCCESS;
}

size_t parameter_offset(const Kernel *kernel, size_t index) {
    size_t end = index ? parameter_offset(kernel, index - 1) + kernel->sizes[index - 1] : 0;
    size_t size = kernel->sizes[index];
    return (end + size - 1) / size * size;
}

#if CUDA_VERSION >= 12040
CUresult cuModuleGetFunctionCount(unsigned *count, CUmodule module) {
    *count = module->count;
    return CUDA_SUCCESS;
}

CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module) {
    if (count > module->count) return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++) functions[i] = &module->functions[i];
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction function) {
    *name = function->symbol;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) {
    if (index >= MOST_PARAMETERS || !function->code->sizes[index]) return CUDA_ERROR_INVALID_VALUE;
    *offset = parameter_offset(function->code, index);
    *bytes = function->code->sizes[index];
    return CUDA_SUCCESS;
}
#endif
