// The schedule is as hostile as CUDA allows. A lane runs alone until its warp must meet, a warp runs alone
// until its block must, and the order of blocks, warps and lanes keeps changing. So a missing barrier gives
// a wrong result, rather than a rare one.
#include "gpu.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

namespace emulation {

unsigned thread, block, block_size;
int64_t meetings, squares, longest_chain, most_barriers;

namespace {

constexpr size_t kStackBytes = 256 * 1024;
constexpr size_t kGuardBytes = 64 * 1024;
// As a float this is large enough to spoil any sum. As an index it is far out of range.
constexpr int kPoison = 0x4b;

// swapcontext makes a system call, so it only starts a fiber. The compiler's own jumps switch between them.
struct Fiber {
  void* jump[5];
  char* stack;
  bool started;
};

Fiber fibers[kMaxThreads], scheduler;
const std::function<void()>* kernel;
std::minstd_rand random_numbers;
std::string first_fault;
uint64_t blocks_run;
size_t shared_bytes;

// The running warp takes its lanes in steps of an odd stride.
unsigned lane_stride, lanes_left;
Meeting arrivals[kLanes];
Exchange exchanges[2];  // lanes write to one while others have yet to read the last
unsigned current;

void run_threads() {
  for (;;) {
    (*kernel)();
    meet(Meeting::kExit);
  }
}

[[noreturn, gnu::noinline]] void start(Fiber& fiber) {
  if (!fiber.stack) {
    void* pages = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages, kGuardBytes, PROT_NONE)) std::abort();
    fiber.stack = static_cast<char*>(pages);
  }
  fiber.started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack;
  context.uc_stack.ss_size = kStackBytes - thread % kLanes * 640;  // spreads the stacks over the cache
  makecontext(&context, run_threads, 0);
  setcontext(&context);
  std::abort();
}

[[noreturn, gnu::noinline]] void resume(Fiber& fiber) { __builtin_longjmp(fiber.jump, 1); }

[[gnu::noinline]] void switch_to(Fiber& from, Fiber& to) {
  if (__builtin_setjmp(from.jump)) return;
  from.started = true;
  if (to.started) resume(to);
  start(to);
}

// 0 to size - 1: forwards, backwards or shuffled.
std::vector<unsigned> some_order(unsigned size) {
  std::vector<unsigned> order(size);
  std::iota(order.begin(), order.end(), 0);
  const unsigned choice = random_numbers() % 3;
  if (choice == 1) std::reverse(order.begin(), order.end());
  if (choice == 2) std::shuffle(order.begin(), order.end(), random_numbers);
  return order;
}

void combine(Meeting meeting, Exchange& exchange) {
  if (meeting == Meeting::kBallot) {
    exchange.combined = 0;
    for (unsigned lane = 0; lane < kLanes; ++lane) exchange.combined |= exchange.values[lane] << lane;
  } else if (meeting == Meeting::kMin) {
    exchange.combined = *std::min_element(exchange.values, exchange.values + kLanes,
                                          [](int64_t a, int64_t b) { return a < b; });
  }
}

// Runs a warp to a block barrier or to its end. Returns false if its lanes part ways.
bool run_warp(unsigned warp, Meeting& reached) {
  do {
    const unsigned choice = random_numbers();
    thread = warp * kLanes + choice % kLanes;
    lane_stride = choice / kLanes % kLanes | 1;
    lanes_left = kLanes;
    current ^= 1;
    switch_to(scheduler, fibers[thread]);
    reached = arrivals[0];
    if (std::count(arrivals, arrivals + kLanes, reached) != kLanes) return false;
    combine(reached, exchanges[current]);
    ++meetings;
  } while (reached != Meeting::kBlockBarrier && reached != Meeting::kExit);
  return true;
}

// Returns what would hang or be undefined on a GPU, or null.
const char* run_block() {
  ++blocks_run;
  shared_bytes = 0;
  const unsigned warps = block_size / kLanes;
  std::vector<int64_t> chains(warps);
  for (int64_t barriers = 0;; ++barriers) {
    most_barriers = std::max(most_barriers, barriers);
    unsigned ended = 0;
    for (unsigned warp : some_order(warps)) {
      Meeting reached;
      const int64_t before = meetings;
      if (!run_warp(warp, reached)) return "the lanes of a warp did not all reach the same primitive";
      chains[warp] += meetings - before - (reached == Meeting::kExit);
      longest_chain = std::max(longest_chain, chains[warp]);
      ended += reached == Meeting::kExit;
    }
    if (ended == warps) return nullptr;
    if (ended > 0) return "the warps of a block did not all reach a barrier";
  }
}

}  // namespace

const Exchange& meet(Meeting meeting, uint64_t value) {
  const unsigned self = thread, lane = self % kLanes;
  Exchange& exchange = exchanges[current];
  arrivals[lane] = meeting;
  exchange.values[lane] = value;
  thread = self - lane + (lane + lane_stride) % kLanes;
  switch_to(fibers[self], --lanes_left ? fibers[thread] : scheduler);
  return exchange;
}

void fault(const char* message) {
  if (first_fault.empty()) first_fault = message;
}

std::string run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body) {
  if (threads % kLanes) return "the emulation runs only whole warps";
  kernel = &body;
  block_size = threads;
  first_fault.clear();
  longest_chain = most_barriers = 0;
  for (unsigned next : some_order(blocks)) {
    block = next;
    if (const char* stuck = run_block()) {
      fault(stuck);
      for (Fiber& fiber : fibers) fiber.started = false;
      break;
    }
  }
  return first_fault;
}

SharedVariable::SharedVariable(size_t bytes) : bytes_(bytes), data_(std::malloc(bytes)) {}

void* SharedVariable::address() {
  if (last_block_ != blocks_run) {
    last_block_ = blocks_run;
    std::memset(data_, kPoison, bytes_);
    if ((shared_bytes += bytes_) > kMaxSharedBytes) fault("too much shared memory for a block");
  }
  return data_;
}

}  // namespace emulation
