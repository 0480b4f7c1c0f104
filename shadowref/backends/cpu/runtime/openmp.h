/* The few OpenMP calls that the driver makes, and their stand-ins without OpenMP. */
#include <time.h>

/* Set in a forked child that cannot start threads of its own. */
static int sr_must_run_alone = 0;

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#define SR_HAS_OPENMP 1
#define sr_default_threads omp_get_max_threads
#define SR_PAUSE_SOFT 1 /* OpenMP 5.0's omp_pause_soft */

static int (*sr_pause_all)(int);
static void sr_dismiss_threads(void) { sr_pause_all(SR_PAUSE_SOFT); }
static void sr_run_alone(void) { sr_must_run_alone = 1; }

/* A forked child has none of its parent's threads, and would wait for them for ever.
   Dismissing them first lets each process start a team of its own.

   The call that does so is looked up by name, in the library that we are bound to.
   That is whichever was loaded first, and may be older than OpenMP 5.0, as the one in
   PyTorch 2.6 is. A child then stays on one thread. */
static void sr_survive_fork(void) {
    Dl_info library;
    void* handle = NULL;
    if (dladdr((void*)omp_get_max_threads, &library))
        handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) sr_pause_all = (int (*)(int))dlsym(handle, "omp_pause_resource_all");
    if (sr_pause_all) pthread_atfork(sr_dismiss_threads, NULL, NULL);
    else pthread_atfork(NULL, NULL, sr_run_alone);
}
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
