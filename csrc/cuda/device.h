// What kernels use of the hardware: thread positions, shared memory, warp primitives and assertions.
// Every lane of a warp takes part in every primitive, so a warp only ever leaves a kernel as a whole.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#undef NDEBUG  // the assertions guard memory, so release builds keep them
#include <cassert>

#define POINTOPS_DEVICE __device__ __forceinline__

namespace pointops::cuda {

#ifdef __CUDACC__  // the emulation has its own of these two
// The block's one object of this type in shared memory. It starts uninitialised.
template <class Storage>
POINTOPS_DEVICE Storage& shared() {
  __shared__ Storage storage;
  return storage;
}

// Ends the kernel, and no later one runs. Other threads go on for a moment, so each checks what it reads.
POINTOPS_DEVICE void fail(const char* message) { __assert_fail(message, "pointops", 0, "kernel"); }
#endif

POINTOPS_DEVICE bool require(bool condition, const char* message) {
  if (!condition) fail(message);
  return condition;
}

constexpr int kWarpShift = 5;
constexpr int kWarp = 1 << kWarpShift;
constexpr unsigned kAllLanes = 0xffffffff;

POINTOPS_DEVICE int thread_in_block() { return threadIdx.x; }
POINTOPS_DEVICE int lane() { return threadIdx.x % kWarp; }
POINTOPS_DEVICE int warp_in_block() { return threadIdx.x / kWarp; }
POINTOPS_DEVICE int64_t block_in_grid() { return blockIdx.x; }
POINTOPS_DEVICE int64_t thread_in_grid() { return block_in_grid() * blockDim.x + threadIdx.x; }
POINTOPS_DEVICE int64_t warp_in_grid() { return thread_in_grid() >> kWarpShift; }

POINTOPS_DEVICE void sync_block() { __syncthreads(); }
POINTOPS_DEVICE void sync_warp() { __syncwarp(); }

POINTOPS_DEVICE unsigned ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
POINTOPS_DEVICE int count_lanes(unsigned lanes) { return __popc(lanes); }
POINTOPS_DEVICE int count_lanes_before(unsigned lanes) { return __popc(lanes & ((1u << lane()) - 1)); }
POINTOPS_DEVICE int lowest_bit(unsigned bits) { return __ffs(bits) - 1; }

template <class V>
POINTOPS_DEVICE V from_lane(V value, int source) {
  return __shfl_sync(kAllLanes, value, source);
}
template <class V>
POINTOPS_DEVICE V from_partner(V value, int distance) {
  return __shfl_xor_sync(kAllLanes, value, distance);
}

// Every lane gets the same result, provided that `combine` commutes.
template <class V, class Combine>
POINTOPS_DEVICE V warp_reduce(V value, Combine combine) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, from_partner(value, distance));
  }
  return value;
}
template <class V>
POINTOPS_DEVICE V warp_sum(V value) {
  return warp_reduce(value, [](V a, V b) { return a + b; });
}
template <class V>
POINTOPS_DEVICE V warp_max(V value) {
  return warp_reduce(value, [](V a, V b) { return a > b ? a : b; });
}
template <class V>
POINTOPS_DEVICE V warp_min(V value) {
  return warp_reduce(value, [](V a, V b) { return a < b ? a : b; });
}
#if __CUDA_ARCH__ >= 800
POINTOPS_DEVICE int32_t warp_min(int32_t value) { return __reduce_min_sync(kAllLanes, value); }
#endif

// A sum in a fixed order. A kernel may take only one, since nothing guards the reuse of its shared memory.
template <int kThreads, class V>
POINTOPS_DEVICE V block_sum(V value) {
  struct Sums {
    V of_warp[kThreads / kWarp];
  };
  Sums& sums = shared<Sums>();
  value = warp_sum(value);
  if (lane() == 0) sums.of_warp[warp_in_block()] = value;
  sync_block();
  return warp_sum(lane() < kThreads / kWarp ? sums.of_warp[lane()] : V(0));
}

}  // namespace pointops::cuda
