// The back end's table of ops, each on the caller's device, and the wording of CUDA's errors.
#include <stdexcept>
#include <string>

#include "cuda/launch.h"
#include "cuda/ops.h"

namespace pointops::cuda {
namespace {

class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_;
  int previous_;
};

template <auto kOp, class Args>
void on_device(const Context& context, const Args& args) {
  const DeviceGuard guard(context.device);
  kOp(context, args);
}

std::string remedy(cudaError_t status) {
  const std::string rebuild = "rebuild pointops from its clone: pip install --force-reinstall --no-deps .";
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
      return ". The driver is older than CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
             std::to_string(CUDART_VERSION % 1000 / 10) +
             ", which built the kernels. Update it, or on this machine " + rebuild;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return ". The kernels were not built for this GPU. Set TORCH_CUDA_ARCH_LIST to its compute capability "
             "(7.5 or later) and " +
             rebuild;
    default:
      return "";
  }
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error in pointops: ") + cudaGetErrorString(status) +
                           remedy(status));
}

const Backend& backend() {
#define POINTOPS_ENTRY(name, Args) on_device<name>,
  static const Backend table{POINTOPS_KERNELS(POINTOPS_ENTRY)};
  return table;
}

}  // namespace pointops::cuda
