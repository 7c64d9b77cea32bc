// The CPU back end's face to the bindings: one set of kernels per instruction set.
#pragma once

#include <vector>

#include "common/backend.h"

namespace pointops::cpu {

struct Target {
  const char* isa;
  const Backend* backend;
};

// The targets that this processor runs, widest last.
std::vector<Target> targets();

// Takes the addresses of GOMP_parallel and __kmpc_fork_call in the OpenMP runtime that torch loaded, or 0 for
// one that it lacks. Borrowing that runtime, rather than linking one, means that there is never a second pool
// of threads. With neither, kernels use one thread.
void use_openmp(uintptr_t gomp_address, uintptr_t kmp_address);

}  // namespace pointops::cpu
