// The arithmetic that every back end must agree on.
#pragma once

#include <cmath>
#include <type_traits>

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

// What a search ranks by: the first axis's term, then the sum with each further one's.
struct SquaredEuclidean {
  template <class V>
  static POINTOPS_INLINE V term(V difference) {
    return square(difference);
  }
  template <class V>
  static POINTOPS_INLINE V add(V sum, V difference) {
    return add_square(sum, difference);
  }
};
// It stands in for the squared distance wherever that is named, and boxes bound it in the same way.
struct Manhattan {
  template <class V>
  static POINTOPS_INLINE V term(V difference) {
    if constexpr (std::is_floating_point_v<V>) {
      return std::fabs(difference);
    } else {
      using Bits = decltype(difference < difference);
      return (V)((Bits)difference & ~(Bits)(-V{}));  // -0 is the sign bit alone
    }
  }
  template <class V>
  static POINTOPS_INLINE V add(V sum, V difference) {
    return sum + term(difference);
  }
};

template <class T, class Metric = SquaredEuclidean>
POINTOPS_INLINE T distance2(const T* a, const T* b, int64_t dim, Metric = {}) {
  T sum = Metric::term(a[0] - b[0]);
  for (int64_t d = 1; d < dim; ++d) sum = Metric::add(sum, a[d] - b[d]);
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

// Weights in proportion to 1 / (distance + eps)^power, scaled so that the nearest neighbour's is one. So none
// overflows, their sum is at least one, and neighbours at zero distance share all the weight.
template <class T>
class InverseDistance {
 public:
  POINTOPS_INLINE InverseDistance(T nearest_dist2, T power, T eps)
      : nearest_dist2_(nearest_dist2), nearest_(std::sqrt(nearest_dist2) + eps), power_(power), eps_(eps) {}

  POINTOPS_INLINE T weight(T dist2) const {
    if (dist2 <= nearest_dist2_) return 1;
    const T ratio = nearest_ / (std::sqrt(dist2) + eps_);
    return power_ == 1 ? ratio : power_ == 2 ? ratio * ratio : std::pow(ratio, power_);
  }
  // The gradient of dist2, given that of its weight's logarithm. It is zero at coincident points. The scale
  // cancels from a normalised weight, so it counts as a constant. Dividing last keeps a zero from becoming
  // NaN.
  POINTOPS_INLINE T dist2_gradient(T dist2, T of_log_weight) const {
    if (!(dist2 > 0)) return 0;
    return -power_ / 2 * of_log_weight / (dist2 + eps_ * std::sqrt(dist2));
  }

 private:
  T nearest_dist2_, nearest_, power_, eps_;
};

}  // namespace pointops
