// Takes the place of the CPU back end, so that CPU tensors run the CUDA code.
#include "cpu/dispatch.h"

namespace pointops::cpu {

std::vector<Target> targets() { return {{"emulated", &cuda::backend()}}; }

void use_openmp(uintptr_t, uintptr_t) {}

}  // namespace pointops::cpu
