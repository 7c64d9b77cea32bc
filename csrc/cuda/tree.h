// The spatial index that searches and FPS share. Each cloud's points are sorted along a Hilbert curve. A box
// of level 0 bounds 32 consecutive points, and a box of each further level 32 boxes: one for each lane.
#pragma once

#include "common/backend.h"
#include "cuda/clouds.h"
#include "cuda/key.h"

namespace pointops::cuda {

constexpr int kMaxTreeDim = 3;
constexpr int kMaxLevels = 6;
static_assert(kMaxCloudSize <= int64_t{1} << kWarpShift * (kMaxLevels + 1));

// Padding and non-finite points come last in their cloud, as absent points without an index.
template <class T>
struct alignas(16) Entry {
  Point<T> point;
  int index;
};

template <class T>
struct alignas(16) Box {
  Point<T> low;
  Point<T> high;
  int lowest;  // the lowest index inside, so that ties can be pruned too

  static POINTOPS_DEVICE Box empty() {
    const T far = INFINITY;
    return {{{far, far, far}}, {{-far, -far, -far}}, kNoIndex};
  }
  POINTOPS_DEVICE void include(const Box& other) {
#pragma unroll
    for (int d = 0; d < 3; ++d) {
      low.axis[d] = smaller(low.axis[d], other.low.axis[d]);
      high.axis[d] = larger(high.axis[d], other.high.axis[d]);
    }
    lowest = smaller(lowest, other.lowest);
  }
  // No point inside is nearer to a finite `point`, rounding included. Infinite for an empty box.
  template <class Metric = SquaredEuclidean>
  POINTOPS_DEVICE T distance2(const Point<T>& point, Metric metric = {}) const {
    Point<T> nearest;
#pragma unroll
    for (int d = 0; d < 3; ++d) nearest.axis[d] = fmin(fmax(point.axis[d], low.axis[d]), high.axis[d]);
    return point.distance2(nearest, metric);
  }
};

// No two points of the boxes are nearer, rounding included. Infinite if one is empty and the other finite.
template <class T>
POINTOPS_DEVICE T box_distance2(const Box<T>& a, const Box<T>& b) {
  Point<T> gap;
#pragma unroll
  for (int d = 0; d < 3; ++d) {
    gap.axis[d] = fmax(T(0), fmax(a.low.axis[d] - b.high.axis[d], b.low.axis[d] - a.high.axis[d]));
  }
  return gap.distance2({});
}

// A box of this level covers 2^level_shift(level) points.
POINTOPS_INLINE int level_shift(int level) { return kWarpShift * (level + 1); }

// The first level that has no more boxes than a warp has lanes.
POINTOPS_INLINE int top_level(int64_t size) {
  int level = 0;
  while (shift_up(size, level_shift(level)) > kWarp) ++level;
  return level;
}

template <class T>
struct Tree {
  Entry<T>* entries;          // laid out as the rows of the clouds
  Box<T>* boxes[kMaxLevels];  // numbered as the Tiles that they bound

  // Cloud b's box i of a level, or an empty one past its last point.
  POINTOPS_DEVICE Box<T> box(const Clouds& clouds, int64_t b, int level, int i) const {
    if (i >= shift_up(clouds.length(b), level_shift(level))) return Box<T>::empty();
    return boxes[level][Tiles{clouds, level_shift(level)}.first(b) + i];
  }
};

// The clouds are validated, and have at most kMaxTreeDim dimensions. Without a forest the tree lies in
// scratch memory.
template <class T>
Tree<T> build_tree(const Context& context, const Clouds& clouds, const Forest& forest = {});

// Where build_tree() puts the tree when it is given a forest.
template <class T>
Tree<T> tree_in(const Forest& forest, const Clouds& clouds);

// Whether such clouds have a tree at all.
inline bool has_tree(const Clouds& clouds) { return clouds.dim <= kMaxTreeDim && clouds.total_rows() > 0; }

}  // namespace pointops::cuda
