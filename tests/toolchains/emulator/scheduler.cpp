// Runs a grid on the calling thread, in an order that is legal but unkind: each warp goes as far
// as it can before the next one starts, so that only a barrier orders two warps.

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ucontext.h>

struct dim3 { unsigned x, y, z; };

extern "C" {
dim3 threadIdx, blockIdx, blockDim, gridDim;
int warpSize;
}

namespace {

enum State { AT_BARRIER, AT_SHUFFLE, FINISHED };
const char *const STATES[] = {"at a barrier", "at a shuffle", "finished"};
constexpr int MOST_THREADS = 1024, STACK_BYTES = 256 * 1024, GARBAGE = 0xa5a5a5a5;

// The compiler's own setjmp saves three words and makes no system call.
using Place = void *[5];

struct Fiber {
    Place start, resume;
    dim3 index;
    State state;
    int line, value, lane, result;
};

Fiber fibers[MOST_THREADS], *running;
int fibers_made;
Place scheduler;
void (*kernel)(void **);
void **arguments;
bool reversed;
sigjmp_buf failure;
char message[256];

[[noreturn]] void fail(const char *what) {
    snprintf(message, sizeof message, "%s, in thread (%u, %u, %u) of block (%u, %u, %u)", what,
             threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z);
    siglongjmp(failure, 1);
}

[[noreturn, gnu::noipa]] void jump(Place to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void transfer(Place from, Place to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void fiber_main() {
    if (!__builtin_setjmp(running->start)) jump(scheduler);
    kernel(arguments);
    running->state = FINISHED;
    jump(scheduler);
}

[[gnu::noipa]] void make_fiber() {
    static ucontext_t context;
    running = &fibers[fibers_made++];
    getcontext(&context);
    // Staggered, so that the stacks do not all compete for the same cache sets.
    context.uc_stack.ss_size = STACK_BYTES + 320 * fibers_made;
    context.uc_stack.ss_sp = malloc(context.uc_stack.ss_size);
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

template <class Count, class Body> void in_turn(Count count, Body body) {
    for (Count n = 0; n < count; ++n) body(reversed ? count - 1 - n : n);
}

template <class Body> void in_turn(dim3 extent, dim3 &index, Body body) {
    in_turn(extent.z, [&](unsigned z) {
        in_turn(extent.y, [&](unsigned y) {
            in_turn(extent.x, [&](unsigned x) { index = {x, y, z}, body(); });
        });
    });
}

void require_together(const Fiber &a, const Fiber &b) {
    if (a.state == b.state && (a.state == FINISHED || a.line == b.line)) return;
    char what[160];
    snprintf(what, sizeof what, "divergent %s: thread %d is %s, but thread %d is %s (lines %d, %d)",
             a.state == AT_SHUFFLE || b.state == AT_SHUFFLE ? "shuffle" : "barrier",
             int(&a - fibers), STATES[a.state], int(&b - fibers), STATES[b.state], a.line, b.line);
    fail(what);
}

// Runs a warp to its next barrier, or to its end.
void run_warp(Fiber *warp, int lanes, bool fresh) {
    for (;; fresh = false) {
        in_turn(lanes, [&](int lane) {
            running = warp + lane;
            threadIdx = running->index;
            transfer(scheduler, fresh ? running->start : running->resume);
        });
        for (int lane = 1; lane < lanes; ++lane) require_together(*warp, warp[lane]);
        if (warp->state != AT_SHUFFLE) return;
        for (int lane = 0; lane < lanes; ++lane) {
            int source = warp[lane].lane & (warpSize - 1);
            warp[lane].result = source < lanes ? warp[source].value : GARBAGE;
        }
    }
}

void run_block(int threads) {
    for (bool fresh = true; fresh || fibers->state != FINISHED; fresh = false) {
        in_turn((threads + warpSize - 1) / warpSize, [&](int warp) {
            int first = warp * warpSize, rest = threads - first;
            run_warp(fibers + first, rest < warpSize ? rest : warpSize, fresh);
        });
        for (int n = warpSize; n < threads; n += warpSize) require_together(*fibers, fibers[n]);
    }
}

void run_grid(bool cooperative, char *shared, char *shared_end) {
    unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned n = 0; cooperative && n < threads; ++n) {
        if (n == unsigned(fibers_made)) make_fiber();
        fibers[n].index = {n % blockDim.x, n / blockDim.x % blockDim.y, n / blockDim.x / blockDim.y};
    }
    in_turn(gridDim, blockIdx, [&] {
        if (shared) memset(shared, GARBAGE, shared_end - shared);
        if (cooperative) run_block(threads);
        else in_turn(blockDim, threadIdx, [] { kernel(arguments); });
    });
}

void wait(State state, int line) {
    running->state = state;
    running->line = line;
    transfer(running->resume, scheduler);
}

}  // namespace

extern "C" {

void emulator_barrier(int line) { wait(AT_BARRIER, line); }

int emulator_shuffle(int line, int value, int lane) {
    running->value = value;
    running->lane = lane;
    wait(AT_SHUFFLE, line);
    return running->result;
}

// What -fsanitize=alignment,bounds calls.
void __ubsan_handle_type_mismatch_v1_abort(void *, void *) { fail("misaligned address"); }
void __ubsan_handle_out_of_bounds_abort(void *, void *) { fail("array index out of bounds"); }

struct Entry {
    void (*kernel)(void **);
    char *shared, *shared_end;
    bool cooperative;
};

// Returns what went wrong, or null. `shape` is the grid and then the block.
const char *emulator_launch(Entry *entry, dim3 *shape, void **given, int width, int backwards) {
    kernel = entry->kernel, arguments = given, warpSize = width, reversed = backwards;
    gridDim = shape[0], blockDim = shape[1];
    static struct sigaction guard, before;
    guard.sa_handler = [](int) { fail("illegal address"); };
    sigaction(SIGSEGV, &guard, &before);
    message[0] = 0;
    if (!sigsetjmp(failure, 1)) run_grid(entry->cooperative, entry->shared, entry->shared_end);
    sigaction(SIGSEGV, &before, nullptr);
    return message[0] ? message : nullptr;
}
}
