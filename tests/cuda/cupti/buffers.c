// Borrows buffers from the client, fills them, and gives them back with their records reversed.

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mock.h"

typedef struct {
    uint8_t *bytes;
    size_t size, used;
    // It holds the record of a kernel that has not ended, so only a forced flush returns it.
    bool is_incomplete;
} Buffer;

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static Buffer lent;
static atomic_size_t dropped;
static bool is_in_callback;
static bool has_thread_buffers = CUDA_VERSION >= 13000;

static size_t size_of(const void *record) {
    switch (((const CUpti_Activity *)record)->kind) {
        case CUPTI_ACTIVITY_KIND_KERNEL:
        case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
            return sizeof(KernelRecord);
        case CUPTI_ACTIVITY_KIND_MEMCPY:
            return sizeof(CopyRecord);
        case CUPTI_ACTIVITY_KIND_MEMCPY2:
            return sizeof(PeerCopyRecord);
        case CUPTI_ACTIVITY_KIND_MEMSET:
            return sizeof(FillRecord);
        case CUPTI_ACTIVITY_KIND_MEMORY2:
            return sizeof(MemoryRecord);
        default:
            require(false, "a buffer was read after it was overwritten");
            return 0;
    }
}

static void give_back(Buffer *buffer) {
    if (!buffer->bytes) return;
    // It was filled from its end, which reverses the records.
    memmove(buffer->bytes, buffer->bytes + buffer->size - buffer->used, buffer->used);
    is_in_callback = true;
    complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
    is_in_callback = false;
    *buffer = (Buffer){0};
}

void add_record(const void *record) {
    Buffer *buffer = &lent;
    size_t size = size_of(record), most_records = 0;
    if (buffer->used + size > buffer->size) {
        give_back(buffer);
        is_in_callback = true;
        request(&buffer->bytes, &buffer->size, &most_records);
        is_in_callback = false;
        require((uintptr_t)buffer->bytes % ACTIVITY_RECORD_ALIGNMENT == 0, "a buffer is unaligned");
        if (!buffer->bytes || buffer->size < size) {
            *buffer = (Buffer){0};
            drop_record();
            return;
        }
    }
    buffer->used += size;
    memcpy(buffer->bytes + buffer->size - buffer->used, record, size);
}

void hold_back(bool is_held) {
    lent.is_incomplete = is_held;
}

void drop_record(void) {
    dropped++;
}

bool has_buffer_callbacks(void) {
    return request;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size,
                                      void *value) {
    ENTER();
    require(!request && *size == 1, "an attribute was set too late, or with a wrong size");
#if CUDA_VERSION >= 12030
    require(attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, "an unmocked attribute");
#else
    (void)attribute;
    require(false, "this version has none of the mocked attributes");
#endif
    has_thread_buffers = *(uint8_t *)value;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc new_request,
                                           CUpti_BuffersCallbackCompleteFunc new_complete) {
    ENTER();
    require(new_request && new_complete, "a buffer callback is null");
    // The tests of the search learn from this which copy was chosen.
    Dl_info self;
    if (dladdr(&request, &self)) fprintf(stderr, "mock CUPTI: %s\n", self.dli_fname);
    if (has_thread_buffers) fputs("mock CUPTI has a buffer for each thread\n", stderr);
    // A buffer that an earlier client lent now goes to the new one.
    request = new_request;
    complete = new_complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    ENTER();
    require(!is_in_callback, "a buffer callback flushed");
    if ((flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) || !lent.is_incomplete) give_back(&lent);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : buffer;
    require(next >= buffer && next <= buffer + used, "a record is not of this buffer");
    if (next == buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    (void)context, (void)stream;
    *count = atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}
