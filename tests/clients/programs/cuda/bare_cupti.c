// The baseline: CUPTI's records of kernels, thrown away unread.

#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 4 << 20 };

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *most_records = 0;
}

static void discard(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream, (void)size;
    // The benchmark looks for this, so that an inactive baseline cannot set the target.
    static int has_spoken;
    if (used > 0 && !has_spoken++) fputs("bare CUPTI: got records\n", stderr);
    free(buffer);
}

static void flush(void) {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

int InitializeInjection(void) {
    cuptiActivityRegisterCallbacks(lend, discard);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    atexit(flush);
    return 1;
}
