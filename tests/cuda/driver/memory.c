// Device memory is the host's, at addresses of its own, with nothing mapped between allocations.

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "parts.h"

enum { GRANULE = 2 << 20, MOST_MAPPINGS = 4096, BYTES_PER_NS = 256 };

typedef struct {
    CUdeviceptr start;
    size_t bytes;
} Mapping;

static Mapping mappings[MOST_MAPPINGS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Puts one mapping in the place of that which holds an address, or of an empty one for 0.
static Mapping exchange(CUdeviceptr address, const Mapping *replacement) {
    Mapping found = {0};
    pthread_mutex_lock(&lock);
    for (Mapping *it = mappings; it < mappings + MOST_MAPPINGS; it++) {
        if (address ? address - it->start >= it->bytes : it->start != 0) continue;
        found = *it;
        if (replacement) *it = *replacement;
        break;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static bool map(CUdeviceptr address, size_t bytes, int access, int flags) {
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return mmap((void *)address, bytes, access, flags, -1, 0) == (void *)address;
}

// Each process takes its addresses from another 64 GiB, so that a replay can have the program's.
static CUdeviceptr reserve(CUdeviceptr hint, size_t bytes) {
    static _Atomic size_t used;
    if (hint && map(hint, bytes, PROT_NONE, MAP_FIXED_NOREPLACE)) return hint;
    size_t step = (bytes / GRANULE + 2) * GRANULE;
    for (;;) {
        CUdeviceptr address = ((256ull + getpid() % 512) << 36) + atomic_fetch_add(&used, step);
        if (map(address, bytes, PROT_NONE, MAP_FIXED_NOREPLACE)) return address;
    }
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    if (bytes % GRANULE || alignment > GRANULE || flags) return CUDA_ERROR_INVALID_VALUE;
    *address = reserve(pretends("no_placing") ? 0 : hint, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
    return munmap((void *)address, bytes) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

// A handle is only its size, so memory that is mapped twice is not shared.
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    bool is_on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    *handle = bytes;
    return bytes % GRANULE || !is_on_device || flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    return handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    if (address % GRANULE || offset + bytes > handle || flags) return CUDA_ERROR_INVALID_VALUE;
    exchange(0, &(Mapping){address, bytes});
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                        size_t count) {
    require(count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, "unmocked access");
    bool has_failed = mprotect((void *)address, bytes, PROT_READ | PROT_WRITE);
    return has_failed ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    if (exchange(address, &(Mapping){0}).bytes != bytes) return CUDA_ERROR_INVALID_VALUE;
    return map(address, bytes, PROT_NONE, MAP_FIXED) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUdeviceptr allocate_unlisted(size_t bytes) {
    CUdeviceptr address = reserve(0, bytes);
    require(map(address, bytes, PROT_READ | PROT_WRITE, MAP_FIXED), "out of memory");
    return address;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, bool is_on_host) {
    if (pretends("no_memory")) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocate_unlisted(bytes);
    exchange(0, &(Mapping){*address, bytes});
    return tell((Call){ALLOCATE, .address = *address, .bytes = bytes, .is_on_host = is_on_host});
}

static CUresult release(CUdeviceptr address, bool is_on_host) {
    Mapping found = exchange(address, NULL);
    require(found.bytes && found.start == address, "that is not an allocation");
    Call call = {FREE, .address = address, .bytes = found.bytes, .is_on_host = is_on_host};
    CUresult status = tell(call);
    exchange(address, &(Mapping){0});
    munmap((void *)address, found.bytes);
    return status;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    return allocate(address, bytes, false);
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    (void)flags;
    CUdeviceptr address = 0;
    CUresult status = allocate(&address, bytes, true);
    *pointer = (void *)address;
    return status;
}

CUresult cuMemAllocHost(void **pointer, size_t bytes) {
    return cuMemHostAlloc(pointer, bytes, 0);
}

CUresult cuMemFree(CUdeviceptr address) {
    return release(address, false);
}

CUresult cuMemFreeHost(void *pointer) {
    return release((CUdeviceptr)pointer, true);
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *bytes, CUdeviceptr address) {
    Mapping found = exchange(address, NULL);
    *start = found.start;
    *bytes = found.bytes;
    return found.bytes ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

void copy_memory(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    memmove((void *)to, (const void *)from, bytes);
    device_ns += bytes / BYTES_PER_NS;
}

void fill_memory(CUdeviceptr to, unsigned value, size_t unit, size_t count) {
    size_t bytes = unit * count, filled = count ? unit : 0;
    memcpy((void *)to, &value, filled);
    for (; filled < bytes; filled *= 2) {
        memcpy((char *)to + filled, (void *)to, filled < bytes - filled ? filled : bytes - filled);
    }
    device_ns += bytes / BYTES_PER_NS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    (void)stream;
    copy_memory(to, from, bytes);
    return sticky_error;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    copy_memory(to, (CUdeviceptr)from, bytes);
    return tell((Call){UPLOAD, .stream = stream, .bytes = bytes});
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
    (void)to_context, (void)from_context;
    copy_memory(to, from, bytes);
    return tell((Call){PEER_COPY, .stream = stream, .bytes = bytes});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    fill_memory(to, value, 1, count);
    return tell((Call){MEMSET, .stream = stream, .bytes = count});
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    fill_memory(to, value, 4, count);
    return tell((Call){MEMSET, .stream = stream, .bytes = 4 * count});
}
