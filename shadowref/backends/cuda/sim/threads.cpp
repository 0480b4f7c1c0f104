// Runs a grid on the calling thread, one block at a time.
//
// A kernel with no barrier or shuffle is simply called once per thread. Otherwise each
// thread is a fiber with a stack of its own, which pauses until the others catch up.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include "shim.h"

sim::Dimension sim::thread, sim::block, sim::grid;

namespace {
constexpr unsigned THREADS = 256, WARP = 32, STACK = 128 << 10;
enum State { RUNNING, AT_BARRIER, AT_SHUFFLE, DONE };
using Kernel = void (*)(const void* arguments);

struct Fiber {
    jmp_buf resume;
    bool started;
    State state;
    unsigned sent, received, flip;
};

Fiber fibers[THREADS];
jmp_buf scheduler;
Kernel kernel;
const void* arguments;
bool votes, outcome;  // at the coming barrier, and at the last one

// Evens upwards, then odds downwards, so that relying on an order goes wrong. Number 0
// often has a job of its own, so it comes neither first nor last.
unsigned scrambled(unsigned turn, unsigned n) {
    unsigned i = (turn + n / 2) % n;
    return 2 * i < n ? 2 * i : 2 * (n - i) - 1;
}

// swapcontext would make a system call each time, and _longjmp makes none.
__attribute__((noinline)) void pause(State why) {
    Fiber& fiber = fibers[sim::thread.x];
    fiber.state = why;
    if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
    for (;;) {
        kernel(arguments);
        pause(DONE);
    }
}

__attribute__((noinline)) void resume(unsigned number) {
    Fiber& fiber = fibers[number];
    sim::thread.x = number;
    if (_setjmp(scheduler)) return;
    if (fiber.started) _longjmp(fiber.resume, 1);
    ucontext_t context;
    getcontext(&context);
    // Stacks of unequal sizes keep their tops out of one cache set.
    context.uc_stack.ss_size = STACK + number * 64;
    context.uc_stack.ss_sp = malloc(context.uc_stack.ss_size);
    context.uc_link = nullptr;
    makecontext(&context, fiber_main, 0);
    fiber.started = true;
    setcontext(&context);
}

unsigned count(State state, const Fiber* first, unsigned n) {
    unsigned found = 0;
    for (unsigned i = 0; i < n; ++i) found += first[i].state == state;
    return found;
}

// Lets go each warp whose lanes all wait at a shuffle, or else a whole block at a
// barrier.
bool release() {
    bool released = false;
    for (Fiber* warp = fibers; warp < fibers + THREADS; warp += WARP) {
        if (count(AT_SHUFFLE, warp, WARP) < WARP) continue;
        for (unsigned lane = 0; lane < WARP; ++lane) {
            warp[lane].received = warp[lane ^ warp[lane].flip].sent;
            warp[lane].state = RUNNING;
        }
        released = true;
    }
    if (released || count(AT_BARRIER, fibers, THREADS) < THREADS) return released;
    outcome = votes, votes = false;
    for (Fiber& fiber : fibers) fiber.state = RUNNING;
    return true;
}

bool run_fibers() {
    for (Fiber& fiber : fibers) fiber.state = RUNNING;
    do {
        for (unsigned i = 0; i < THREADS; ++i)
            if (fibers[scrambled(i, THREADS)].state == RUNNING)
                resume(scrambled(i, THREADS));
    } while (release());
    if (count(DONE, fibers, THREADS) == THREADS) return true;
    for (Fiber& fiber : fibers) fiber.started = false;  // abandon them where they wait
    return false;
}
}  // namespace

bool sim::barrier(bool vote) {
    votes |= vote;
    pause(AT_BARRIER);
    return outcome;
}

unsigned sim::exchange(unsigned value, int flip) {
    Fiber& fiber = fibers[sim::thread.x];
    fiber.sent = value, fiber.flip = flip;
    pause(AT_SHUFFLE);
    return fiber.received;
}

// Runs blocks `first` to `end` of `blocks`. Returns false if some thread waits for
// ever.
extern "C" bool run_blocks(
    Kernel entry, const void* bytes, bool cooperative, unsigned first, unsigned end,
    unsigned blocks
) {
    kernel = entry, arguments = bytes, sim::grid.x = blocks;
    for (unsigned b = first; b < end; ++b) {
        sim::block.x = scrambled(b, blocks);
        if (cooperative) {
            if (!run_fibers()) return false;
            continue;
        }
        for (unsigned i = 0; i < THREADS; ++i) {
            sim::thread.x = scrambled(i, THREADS);
            kernel(arguments);
        }
    }
    return true;
}
