// Runs a launch on one CPU thread. Each CUDA thread of a block is a coroutine, which yields at a barrier.

#include <ucontext.h>

struct Dimensions { unsigned x, y, z; };
typedef void (*Kernel)(void**);

static const int MOST_THREADS = 1024, STACK_BYTES = 64 * 1024;
static char stacks[MOST_THREADS][STACK_BYTES];
static void *scheduler[5], *paused[MOST_THREADS][5];  // Unlike swapcontext, these jumps make no system call.
static bool started[MOST_THREADS], finished[MOST_THREADS];
static Kernel kernel;
static void** arguments;

extern "C" {
Dimensions threadIdx, blockIdx, blockDim, gridDim;

__attribute__((noinline)) static void jump(void** to) { __builtin_longjmp(to, 1); }

void __syncthreads() {
    if (!__builtin_setjmp(paused[threadIdx.x])) jump(scheduler);
}

static void work() {
    for (;;) {
        kernel(arguments);
        finished[threadIdx.x] = true;
        __syncthreads();
    }
}

__attribute__((noinline)) static void resume(unsigned thread) {
    threadIdx = {thread, 0, 0};
    if (__builtin_setjmp(scheduler)) return;
    if (started[thread]) jump(paused[thread]);
    started[thread] = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[thread];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, work, 0);
    setcontext(&context);
}

// False if some threads of a block wait at a barrier that others never reach.
bool launch(Kernel function, void** given, unsigned columns, unsigned rows, unsigned threads) {
    kernel = function, arguments = given;
    gridDim = {columns, rows, 1}, blockDim = {threads, 1, 1};
    bool together = true;
    for (unsigned block = 0; block < columns * rows; block++) {
        blockIdx = {block % columns, block / columns, 0};
        for (unsigned thread = 0; thread < threads; thread++) finished[thread] = false;
        for (unsigned done = 0; done < threads;) {
            // Odd blocks go backwards, so that a missing barrier shows whichever way the data flows.
            for (unsigned turn = 0; turn < threads; turn++) {
                unsigned thread = block % 2 ? threads - 1 - turn : turn;
                if (!finished[thread]) resume(thread), done += finished[thread];
            }
            together &= done == 0 || done == threads;
        }
    }
    return together;
}
}
