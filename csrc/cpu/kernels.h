// One target's kernels, and how they choose among their instantiations.
#pragma once

#include "common/backend.h"

namespace pointops::cpu::POINTOPS_ISA {

POINTOPS_KERNELS(POINTOPS_DECLARE)

// A size that is a compile-time constant on the tuned path, and an int64_t elsewhere.
template <int N>
struct Fixed {
  constexpr operator int64_t() const { return N; }
};

// Calls f(T(), dim), where dim is Fixed<3> for three-dimensional floats.
template <class T, class F>
void with_dim(int64_t dim, F f) {
  if constexpr (sizeof(T) == 4) {
    if (dim == 3) return f(T(), Fixed<3>());
  }
  f(T(), dim);
}
template <class F>
void with_type_and_dim(const Context& context, int64_t dim, F f) {
  context.wide ? with_dim<double>(dim, f) : with_dim<float>(dim, f);
}

}  // namespace pointops::cpu::POINTOPS_ISA
