/* The few OpenMP calls that the driver makes, and their stand-ins without OpenMP. */
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#define SR_HAS_OPENMP 1
#define sr_default_threads omp_get_max_threads

/* A forked child has none of its parent's threads, and would wait for them for ever.
   Dismissing them first lets each process start a team of its own. */
static void sr_dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }
static void sr_survive_fork(void) { pthread_atfork(sr_dismiss_threads, NULL, NULL); }
#else
#define SR_HAS_OPENMP 0
static int sr_default_threads(void) { return 1; }
static void sr_survive_fork(void) {}
#endif

static double sr_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
