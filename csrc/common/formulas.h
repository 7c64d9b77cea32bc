// The arithmetic that every back end must agree on.
#pragma once

#include <cmath>

#include "common/views.h"

namespace pointops {

// A squared distance is square(a0 - b0), then add_square(sum, ai - bi) for each further axis in order, with
// every step rounded. Host code is built with -ffp-contract=off. V is a scalar or, on the CPU, a vector.
// Rounding is monotonic, so the same steps on a point clamped to a box give an exact lower bound.
template <class V>
POINTOPS_INLINE V square(V difference) {
  return difference * difference;
}
template <class V>
POINTOPS_INLINE V add_square(V sum, V difference) {
  return sum + square(difference);
}
#ifdef __CUDA_ARCH__
POINTOPS_INLINE float square(float d) { return __fmul_rn(d, d); }
POINTOPS_INLINE double square(double d) { return __dmul_rn(d, d); }
POINTOPS_INLINE float add_square(float sum, float d) { return __fadd_rn(sum, square(d)); }
POINTOPS_INLINE double add_square(double sum, double d) { return __dadd_rn(sum, square(d)); }
#endif

template <class T>
POINTOPS_INLINE T distance2(const T* a, const T* b, int64_t dim) {
  T sum = square(a[0] - b[0]);
  for (int64_t d = 1; d < dim; ++d) sum = add_square(sum, a[d] - b[d]);
  return sum;
}

template <class T>
POINTOPS_INLINE bool is_finite(const T* point, int64_t dim) {
  T zero = 0;
  for (int64_t d = 0; d < dim; ++d) zero += point[d] - point[d];  // NaN for NaN and for either infinity
  return zero == 0;
}

// One point's term of the Chamfer distance.
template <class T>
POINTOPS_INLINE T chamfer_term(T dist2, bool squared) {
  return squared ? dist2 : std::sqrt(dist2);
}
// That term's gradient is this factor times (point - nearest). It is zero at coincident points.
template <class T>
POINTOPS_INLINE T chamfer_slope(T dist2, bool squared) {
  return squared ? T(2) : dist2 > 0 ? 1 / std::sqrt(dist2) : T(0);
}

template <class T>
POINTOPS_INLINE T distance_power(T dist2, T power) {
  return power == 1 ? std::sqrt(dist2) : power == 2 ? dist2 : std::pow(dist2, power / 2);
}
// An interpolation weight, before normalisation.
template <class T>
POINTOPS_INLINE T inverse_distance(T dist2, T power) {
  return 1 / (distance_power(dist2, power) + T(1e-8));
}
// The derivative of that weight's logarithm by dist2. It is zero at coincident points.
template <class T>
POINTOPS_INLINE T inverse_distance_log_slope(T dist2, T power) {
  if (!(dist2 > 0)) return 0;
  return -power / 2 * (distance_power(dist2, power) * inverse_distance(dist2, power)) / dist2;
}

}  // namespace pointops
