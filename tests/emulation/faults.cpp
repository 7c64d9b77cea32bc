// Kernels with known faults, which the emulation must catch, and a sound one that it must pass.
// Usage: faults NAME. Prints "right" or "wrong", or the launch's error.
#include <cstdio>
#include <string>
#include <vector>

#include "cuda/launch.h"

namespace {

using namespace pointops::cuda;

constexpr int kThreads = 64;
constexpr int kBlocks = 4;

// Each thread passes its number to a partner through shared memory.
struct Swap {
  const char* name;
  int* out;
  int* first_scratch;

  bool is(const char* fault) const { return std::strcmp(name, fault) == 0; }

  static void run(Swap swap) {
    struct Numbers {
      int of_thread[kThreads];
    };
    struct Huge {
      char bytes[emulation::kMaxSharedBytes];
    };
    const int thread = thread_in_block();
    const bool within_warp = swap.is("warp_barrier") || swap.is("no_warp_barrier");
    int* numbers = shared<Numbers>().of_thread;
    if (swap.is("static_shared_size")) shared<Huge>();
    if (swap.is("lane_leaves") && thread == 1) return;
    if (swap.is("warp_leaves") && thread >= kWarp) return;
    // A later block would find the right numbers, left by the first, unless shared memory were poisoned.
    if (!swap.is("unwritten_shared") || !swap.out[0]) numbers[thread + swap.is("shared_overrun")] = thread;
    if (swap.is("warp_barrier") || swap.is("no_block_barrier")) {
      sync_warp();
    } else if (!within_warp) {
      sync_block();
    }
    const int partner = thread ^ (within_warp ? 1 : kWarp);
    swap.out[1 + thread_in_grid() + swap.is("global_overrun")] = numbers[partner] == partner;
    swap.out[0] = 1;
    swap.first_scratch[thread + swap.is("scratch_overrun")] = thread;
  }
};

struct Heap final : pointops::Workspace {
  std::vector<char> block;

  void* allocate(int64_t bytes) override {
    block.resize(bytes);
    return block.data();
  }
  Sorted sort(const int64_t*, int64_t) override { return {}; }
};

}  // namespace

int main(int, char** arguments) {
  std::vector<int> out(1 + kBlocks * kThreads);
  Heap heap;
  pointops::Context context{};
  context.workspace = &heap;
  const Swap swap{arguments[1], out.data(), std::get<0>(scratch<int, int>(context, kThreads, kThreads))};
  cudaLaunchConfig_t config{};
  config.gridDim = swap.is("empty_grid") ? 0 : swap.is("grid_size") ? 1u << 31 : kBlocks;
  config.blockDim = swap.is("block_size") ? 2048 : kThreads;
  config.dynamicSmemBytes = swap.is("dynamic_shared_size") ? emulation::kMaxSharedBytes + 1 : 0;
  if (!swap.is("other_device")) cudaSetDevice(emulation::kDevice);
  const cudaError_t status = cudaLaunchKernelEx(&config, Swap::run, swap);
  std::puts(status ? cudaGetErrorString(status) : out == std::vector<int>(out.size(), 1) ? "right" : "wrong");
}
