// Preloaded into a replica. It reports the bytes that malloc has in use to the file in SOAK_REPORT_FILE,
// and leaks SOAK_LEAK bytes a second, to show that the check can fail.
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The report is the lowest count in so many seconds, which leaves out the requests under way.
#define WINDOW 20

static void *report(void *file) {
    size_t counts[WINDOW] = {0}, leak = getenv("SOAK_LEAK") ? atol(getenv("SOAK_LEAK")) : 0;
    char draft[4096];
    snprintf(draft, sizeof draft, "%s.new", (char *)file);
    for (size_t second = 0;; second++) {
        sleep(1);
        if (leak && !malloc(leak)) abort();
        struct mallinfo2 heap = mallinfo2();
        size_t lowest = SIZE_MAX;
        counts[second % WINDOW] = heap.uordblks + heap.hblkhd;
        for (size_t at = 0; at < WINDOW && at <= second; at++)
            if (counts[at] < lowest) lowest = counts[at];
        FILE *out = fopen(draft, "w");
        if (!out || fprintf(out, "%zu", lowest) < 0 || fclose(out) || rename(draft, file)) abort();
    }
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, report, getenv("SOAK_REPORT_FILE"))) abort();
}
