// Points of any dimension, laid out for a scan, in which a warp reads one axis of 32 consecutive points.
#pragma once

#include "common/backend.h"
#include "cuda/clouds.h"

namespace pointops::cuda {

template <class T>
struct Columns {
  const T* data;
  int64_t row_step;
  int64_t axis_step;

  // `row` counts through the batch.
  template <class Metric = SquaredEuclidean>
  POINTOPS_DEVICE T distance2(int64_t row, const PointView<T>& other, Metric = {}) const {
    const T* point = data + row * row_step;
    T sum = Metric::term(point[0] - other.axis[0]);
    for (int64_t d = 1; d < other.dim; ++d) sum = Metric::add(sum, point[d * axis_step] - other.axis[d]);
    return sum;
  }
};

// Wide points are transposed into scratch memory, or each lane would read a cache line of its own.
template <class T>
Columns<T> as_columns(const Context& context, const Clouds& clouds);

}  // namespace pointops::cuda
