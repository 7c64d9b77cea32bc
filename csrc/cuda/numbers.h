// Small arithmetic that the standard library offers only to host code.
#pragma once

#include <cmath>

#include "common/views.h"

namespace pointops::cuda {

template <class V>
POINTOPS_INLINE V smaller(V a, V b) {
  return b < a ? b : a;
}
template <class V>
POINTOPS_INLINE V larger(V a, V b) {
  return a < b ? b : a;
}

POINTOPS_INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
POINTOPS_INLINE int64_t shift_up(int64_t a, int shift) { return (a + (int64_t{1} << shift) - 1) >> shift; }

// The first of 0 to size - 1 for which `before` is false, or size. It must be false from there on.
template <class Before>
POINTOPS_INLINE int64_t partition_point(int64_t size, Before before) {
  int64_t low = 0;
  while (low < size) {
    const int64_t middle = (low + size) >> 1;
    if (before(middle)) {
      low = middle + 1;
    } else {
      size = middle;
    }
  }
  return low;
}

}  // namespace pointops::cuda
