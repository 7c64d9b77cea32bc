// The one way that kernels are launched, and their scratch memory.
//
// A kernel is a struct: its members are its arguments, `kThreads` is its block size and `run()` is its body.
// So it cannot be launched with a block size that it was not compiled for.
#pragma once

#include <stdexcept>
#include <tuple>

#include "common/backend.h"
#include "cuda/device.h"
#include "cuda/numbers.h"

namespace pointops::cuda {

// Throws, unless the call succeeded.
void check(cudaError_t status);

// Asking for only one block on a multiprocessor keeps the compiler from spilling in order to fit one more.
template <class Body>
__global__ void __launch_bounds__(Body::kThreads, 1) kernel(const __grid_constant__ Body body) {
  body.run();
}

template <class Body>
void launch_blocks(const Context& context, int64_t blocks, const Body& body) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::length_error("the batch is too large for one CUDA launch; split it");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(Body::kThreads);
  config.stream = static_cast<cudaStream_t>(context.stream);
  check(cudaLaunchKernelEx(&config, kernel<Body>, body));
}

// These two round up to whole blocks, so the kernel must skip the spare warps or threads.
template <class Body>
void launch_warps(const Context& context, int64_t warps, const Body& body) {
  launch_blocks(context, divide_up(warps, Body::kThreads / kWarp), body);
}
template <class Body>
void launch_threads(const Context& context, int64_t threads, const Body& body) {
  launch_blocks(context, divide_up(threads, Body::kThreads), body);
}

template <class T>
void fill_zeros(const Context& context, T* data, int64_t size) {
  if (size > 0) check(cudaMemsetAsync(data, 0, size * sizeof(T), static_cast<cudaStream_t>(context.stream)));
}

#ifdef __CUDACC__  // the emulation leaves a gap after each scratch array, and reports any access to it
constexpr int64_t kScratchGap = 0;
inline void forbid(const char*, const char*) {}
#endif

// Arrays of these types and sizes from one request. The first begins the block, so it may be sorted.
template <class... T, class... Size>
std::tuple<T*...> scratch(const Context& context, Size... sizes) {
  const auto padded = [](int64_t bytes) { return divide_up(bytes + kScratchGap, 16) * 16; };
  char* next = static_cast<char*>(context.workspace->allocate((padded(sizes * sizeof(T)) + ...)));
  const auto take = [&](int64_t bytes) {
    char* array = next;
    next += padded(bytes);
    forbid(array + bytes, next);
    return array;
  };
  return std::tuple<T*...>{reinterpret_cast<T*>(take(sizes * sizeof(T)))...};
}

}  // namespace pointops::cuda
