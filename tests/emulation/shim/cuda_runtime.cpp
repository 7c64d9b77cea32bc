// The runtime's rules for a launch, and the probes that tests/emulation/probes.py calls.
#include "cuda_runtime.h"

#include <cxxabi.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <utility>

namespace emulation {
namespace {

struct Enrolled {
  std::string name;
  Tally tally;
};

std::list<Enrolled>& kernels() {
  static std::list<Enrolled> all;
  return all;
}

std::mutex one_at_a_time;
thread_local int current_device = 0;
thread_local std::string last_error;
thread_local cudaError_t planted_error = cudaSuccess;

cudaError_t refuse(cudaError_t status, std::string reason) {
  last_error = std::move(reason);
  return status;
}

const char* illegal(const cudaLaunchConfig_t& config) {
  const dim3 blocks = config.gridDim, threads = config.blockDim;
  if (current_device != kDevice) return "the tensors' device is not current";
  if (threads.x == 0 || threads.x > kMaxThreads) return "illegal block size";
  if (blocks.x == 0 || blocks.x > INT32_MAX) return "illegal grid size";
  if (config.dynamicSmemBytes > kMaxSharedBytes) return "too much shared memory for a block";
  if (blocks.y != 1 || blocks.z != 1 || threads.y != 1 || threads.z != 1) return "the emulation has one axis";
  return nullptr;
}

}  // namespace

Tally* enrol(const std::type_info& body) {
  char* name = abi::__cxa_demangle(body.name(), nullptr, nullptr, nullptr);
  kernels().push_back({name, {}});
  std::free(name);
  return &kernels().back().tally;
}

cudaError_t launch(const cudaLaunchConfig_t& config, Tally* tally, const std::function<void()>& body) {
  if (planted_error) return refuse(std::exchange(planted_error, cudaSuccess), "planted error");
  if (const char* reason = illegal(config)) return refuse(cudaErrorInvalidConfiguration, reason);
  const std::lock_guard lock(one_at_a_time);
  const std::string fault = run_grid(config.gridDim.x, config.blockDim.x, body);
  ++tally->launches;
  tally->busy += longest_chain > 0;
  tally->chain += longest_chain;
  tally->barriers += most_barriers;
  return fault.empty() ? cudaSuccess : refuse(cudaErrorLaunchFailure, fault);
}

#pragma GCC visibility push(default)
extern "C" {
// A line for each kernel: the four numbers of its tally and its name, with spaces between.
const char* emulation_tallies() {
  static std::string lines;
  lines.clear();
  for (const auto& [name, tally] : kernels()) {
    for (int64_t count : {tally.launches, tally.busy, tally.chain, tally.barriers}) {
      lines += std::to_string(count) + " ";
    }
    lines += name + "\n";
  }
  return lines.c_str();
}
int64_t emulation_meetings() { return meetings; }
int64_t emulation_squares() { return squares; }
int emulation_current_device() { return current_device; }
void emulation_fail_next_launch(int status) { planted_error = static_cast<cudaError_t>(status); }
}
#pragma GCC visibility pop

}  // namespace emulation

const char* cudaGetErrorString(cudaError_t) { return emulation::last_error.c_str(); }

cudaError_t cudaGetDevice(int* device) {
  *device = emulation::current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  emulation::current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  std::memset(data, value, bytes);
  return cudaSuccess;
}
