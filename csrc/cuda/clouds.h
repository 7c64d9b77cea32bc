// Dividing a batch among warps and blocks without reading its sizes on the host, and reading its points.
#pragma once

#include "common/formulas.h"
#include "cuda/costs.h"
#include "cuda/device.h"
#include "cuda/numbers.h"

namespace pointops::cuda {

POINTOPS_DEVICE int64_t cloud_of_row(const Clouds& clouds, int64_t row) {
  if (!clouds.ptr) return row / clouds.rows;
  return partition_point(clouds.count, [&](int64_t b) { return clouds.ptr[b + 1] <= row; });
}

// The cloud size to choose an algorithm by. The sizes in a packed batch are unknown to the host, so this is
// their mean, or more if they are many.
inline int64_t typical_size(const Clouds& clouds) {
  if (!clouds.ptr) return clouds.rows;
  return clouds.rows / smaller(larger<int64_t>(clouds.count, 1), cost::kMostPlannedClouds);
}

struct Tile {
  int64_t cloud;
  int64_t offset;  // of its first row, in the cloud
  int rows;        // padding included; zero for a spare tile
};

// Cuts each cloud into tiles of 2^shift rows and numbers them through the batch. A packed cloud gets at most
// one tile more than it needs, which makes the number of its first tile a function of its `ptr` alone.
struct Tiles {
  const Clouds& clouds;
  int shift;

  POINTOPS_INLINE int64_t first(int64_t b) const {
    return clouds.ptr ? (clouds.ptr[b] >> shift) + b : b * shift_up(clouds.rows, shift);
  }
  POINTOPS_INLINE int64_t total() const {
    return clouds.ptr ? (clouds.rows >> shift) + clouds.count : clouds.count * shift_up(clouds.rows, shift);
  }
  POINTOPS_DEVICE Tile operator[](int64_t tile) const {
    const int64_t b = clouds.ptr
                          ? partition_point(clouds.count - 1, [&](int64_t c) { return first(c + 1) <= tile; })
                          : tile / shift_up(clouds.rows, shift);
    const int64_t offset = (tile - first(b)) << shift;
    const int64_t left = larger<int64_t>(clouds.capacity(b) - offset, 0);
    return {b, offset, static_cast<int>(smaller(left, int64_t{1} << shift))};
  }
};

// A point of up to three dimensions, in registers. Missing axes are zero, which changes no distance.
template <class T>
struct Point {
  T axis[3];

  static POINTOPS_DEVICE Point load(const T* cloud, int64_t i, int64_t dim = 3) {
    const T* point = cloud + i * dim;
    return {{point[0], dim > 1 ? point[1] : T(0), dim > 2 ? point[2] : T(0)}};
  }
  static POINTOPS_DEVICE Point absent() { return {{T(NAN), T(NAN), T(NAN)}}; }
  POINTOPS_DEVICE bool finite() const { return is_finite(axis, 3); }
  template <class Metric = SquaredEuclidean>
  POINTOPS_DEVICE T distance2(const Point& other, Metric metric = {}) const {
    return pointops::distance2(axis, other.axis, 3, metric);
  }
};

// A point of any dimension, left in memory.
template <class T>
struct PointView {
  const T* axis;
  int64_t dim;

  static POINTOPS_DEVICE PointView load(const T* cloud, int64_t i, int64_t dim) {
    return {cloud + i * dim, dim};
  }
  POINTOPS_DEVICE bool finite() const { return is_finite(axis, dim); }
  POINTOPS_DEVICE T distance2(const PointView& other) const {
    return pointops::distance2(axis, other.axis, dim);
  }
};

}  // namespace pointops::cuda
