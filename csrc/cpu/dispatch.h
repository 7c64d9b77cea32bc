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

// Takes the address of GOMP_parallel in the OpenMP runtime that torch loaded. Borrowing that runtime, rather
// than linking one, means that there is never a second pool of threads. Without it kernels use one thread.
void use_openmp(void* gomp_parallel);

}  // namespace pointops::cpu
