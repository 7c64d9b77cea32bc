// Stands in for CUDA's header of this name: as much of the runtime and the intrinsics as csrc/cuda uses.
#pragma once

#include <math.h>
#include <sanitizer/asan_interface.h>

#include <cstring>
#include <typeinfo>

#include "gpu.h"

#define CUDART_VERSION 12000
#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

struct Position {
  const unsigned& x;
};
constexpr Position threadIdx{emulation::thread}, blockIdx{emulation::block}, blockDim{emulation::block_size};

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorCallRequiresNewerDriver = 36,
  cudaErrorInvalidDeviceFunction = 98,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorLaunchFailure = 719,
};
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream);

namespace emulation {

// The device that tensors are on, to the bindings. It is not the current one until it is made so.
constexpr int kDevice = -1;

// Sums over a kernel's launches.
struct Tally {
  int64_t launches;
  int64_t busy;  // the launches in which some warp came to a primitive or a barrier
  int64_t chain;
  int64_t barriers;
};

// Kernels enrol when the library loads, so the list holds all that were compiled, launched or not.
Tally* enrol(const std::type_info& body);
template <class Body>
inline Tally* const tally = enrol(typeid(Body));

cudaError_t launch(const cudaLaunchConfig_t& config, Tally* tally, const std::function<void()>& body);

template <class To, class From>
To same_bits(From from) {
  To to{};
  std::memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

inline const Exchange& meet_lanes(unsigned mask, Meeting meeting, uint64_t value) {
  if (mask != 0xffffffff) fault("the emulation runs only primitives of whole warps");
  return meet(meeting, value);
}

}  // namespace emulation

template <class Body>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Body), const Body& body) {
  static_assert(sizeof(Body) <= 4096, "too many bytes of kernel arguments");
  return emulation::launch(*config, emulation::tally<Body>, [&] { kernel(body); });
}

// What device.h and launch.h in csrc/cuda leave to the emulation.
template <class Storage>
Storage& shared() {
  static emulation::SharedVariable variable(sizeof(Storage));
  return *static_cast<Storage*>(variable.address());
}
inline void fail(const char* message) { emulation::fault(message); }
constexpr int64_t kScratchGap = 2048;  // a warp's worth of any element
inline void forbid(const char* begin, const char* end) { __asan_poison_memory_region(begin, end - begin); }

inline void __syncthreads() { emulation::meet(emulation::Meeting::kBlockBarrier); }
inline void __syncwarp() { emulation::meet(emulation::Meeting::kWarpBarrier); }
inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return emulation::meet_lanes(mask, emulation::Meeting::kBallot, vote).combined;
}
inline int __reduce_min_sync(unsigned mask, int value) {
  return emulation::meet_lanes(mask, emulation::Meeting::kMin, value).combined;
}
template <class V>
V __shfl_sync(unsigned mask, V value, int source) {
  using namespace emulation;
  return same_bits<V>(
      meet_lanes(mask, Meeting::kShuffle, same_bits<uint64_t>(value)).values[source % kLanes]);
}
template <class V>
V __shfl_xor_sync(unsigned mask, V value, int distance) {
  return __shfl_sync(mask, value, emulation::thread ^ distance);
}

// Only one thread runs at a time.
template <class V>
V atomicAdd(V* address, V value) {
  const V old = *address;
  *address = old + value;
  return old;
}
template <class V>
V atomicCAS(V* address, V expected, V value) {
  const V old = *address;
  if (old == expected) *address = value;
  return old;
}
template <class V>
V atomicMax(V* address, V value) {
  const V old = *address;
  if (value > old) *address = value;
  return old;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __float_as_int(float value) { return emulation::same_bits<int>(value); }
inline float __int_as_float(int bits) { return emulation::same_bits<float>(bits); }
inline long long __double_as_longlong(double value) { return emulation::same_bits<long long>(value); }
inline double __longlong_as_double(long long bits) { return emulation::same_bits<double>(bits); }
inline float __fmul_rn(float a, float b) { return ++emulation::squares, a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline double __dmul_rn(double a, double b) { return ++emulation::squares, a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
