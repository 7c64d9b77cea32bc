// Queries that lie far apart share nothing in a packet. So each walks the wide tree alone, with a node's
// children or a leaf's points across the lanes.
//
// A walk gathers into a list. It calls reset(), then offer() for each leaf that it visits, then
// write(row). wants() says which lanes could gain from points that are at least `dist2` away, with indices of
// at least `lowest`.
#pragma once

#include "common/formulas.h"
#include "cpu/search.h"

namespace pointops::cpu::POINTOPS_ISA {

// The distances to a group's children, or to a leaf's points.
template <class T>
using Distances = Vec<T>[kBlock / kLanes<T>];

constexpr int kAbreast = 8;  // queries

template <class T, class Dim>
class Walker {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int L = kLanes<T>, kParts = kBlock / L;

 public:
  Walker(const Cloud<T>& points, Dim dim) : tree_(*points.tree), wide_(*points.wide), dim_(dim) {}

  // A way down is a chain of loads that each wait for the last. So several queries take their first together.
  template <class List>
  POINTOPS_INLINE void search(const T* queries, int64_t begin, int64_t end, List& list) const {
    for (int64_t first = begin; first < end; first += kAbreast) {
      const int count = std::min<int64_t>(kAbreast, end - first);
      Path paths[kAbreast];
      int64_t nodes[kAbreast] = {};
      for (int tier = wide_.tiers() - 1; tier >= 0 && tree_.size() > 0; --tier) {
        for (int i = 0; i < count; ++i) {
          Distances<T>& dist2 = paths[i][tier];
          measure_boxes(queries + (first + i) * dim_, tier, nodes[i], dist2);
          nodes[i] = take(tier, nodes[i], dist2, [&](int j) POINTOPS_LAMBDA { return (I)dist2[j]; });
          prefetch(tier, nodes[i]);
        }
      }
      for (int i = 0; i < count; ++i) {
        list.reset();
        if (tree_.size() > 0) finish(queries + (first + i) * dim_, paths[i], nodes[i], list);
        list.write(first + i);
      }
    }
  }

 private:
  // For each tier, the distances to the children of the group that the walk is in. A visited one's is
  // infinite.
  using Path = Distances<T>[WideTree<T>::kMostTiers];
  static constexpr Int<T> kLast = std::numeric_limits<Int<T>>::max();

  POINTOPS_INLINE void prefetch(int tier, int64_t child) const {
    if (tier > 0) {
      for (int64_t c = 0; c <= 2 * dim_; ++c) __builtin_prefetch(wide_.boxes(tier - 1, child) + c * kBlock);
      return;
    }
    for (int64_t d = 0; d < dim_; ++d) __builtin_prefetch(tree_.column(d) + child * kBlock);
    __builtin_prefetch(tree_.index() + child * kBlock);
  }

  // `nearest(j, d)` is coordinate d of what part j's lanes are measured to.
  template <class Nearest>
  POINTOPS_INLINE void measure(const T* query, Distances<T>& dist2, Nearest nearest) const {
    unrolled<kParts>([&](int j) POINTOPS_LAMBDA {
      V sum = square(query[0] - nearest(j, 0));
      for (int64_t d = 1; d < dim_; ++d) sum = add_square(sum, query[d] - nearest(j, d));
      dist2[j] = sum;
    });
  }
  POINTOPS_INLINE void measure_boxes(const T* query, int tier, int64_t group, Distances<T>& dist2) const {
    const T *const low = wide_.boxes(tier, group), *const high = low + dim_ * kBlock;
    measure(query, dist2, [&](int j, int64_t d) POINTOPS_LAMBDA {
      return min(max(splat(query[d]), load(low + d * kBlock + j * L)), load(high + d * kBlock + j * L));
    });
  }
  template <class List>
  POINTOPS_INLINE void offer_leaf(const T* query, int64_t leaf, List& list) const {
    Distances<T> dist2;
    measure(query, dist2,
            [&](int j, int64_t d) POINTOPS_LAMBDA { return load(tree_.column(d) + leaf * kBlock + j * L); });
    list.offer(dist2, tree_.index() + leaf * kBlock);
  }

  // Marks the child with the least rank as visited, and returns it. A rank's last bits give way to its lane.
  template <class Rank>
  POINTOPS_INLINE int64_t take(int tier, int64_t group, Distances<T>& dist2, Rank rank) const {
    const auto lanes = [](int j) POINTOPS_LAMBDA { return lane_numbers<Int<T>>() + j * L; };
    I least = splat(kLast);
    unrolled<kParts>([&](int j) POINTOPS_LAMBDA { least = min((rank(j) & -kBlock) | lanes(j), least); });
    const I lane = min_across(least) & (kBlock - 1);
    unrolled<kParts>([&](int j)
                         POINTOPS_LAMBDA { dist2[j] = lanes(j) == lane ? splat(kInfinity<T>) : dist2[j]; });
    return wide_.child(tier, group, lane[0]);
  }

  // From the first leaf, goes back up the path and down into every child that the list still wants.
  template <class List>
  POINTOPS_INLINE void finish(const T* query, Path& path, int64_t leaf, List& list) const {
    offer_leaf(query, leaf, list);
    int64_t group = leaf / kBlock;
    for (int tier = 0; tier < wide_.tiers();) {
      Distances<T>& dist2 = path[tier];
      const auto lowest = [&](int j) POINTOPS_LAMBDA { return load(wide_.lowest(tier, group) + j * L); };
      const auto wanted = [&](int j) POINTOPS_LAMBDA { return list.wants(dist2[j], lowest(j)); };
      I any{};
      unrolled<kParts>([&](int j) POINTOPS_LAMBDA { any |= wanted(j); });
      if (!lanes_where(any)) {
        ++tier, group /= kBlock;
        continue;
      }
      const int64_t child = take(tier, group, dist2, [&](int j) POINTOPS_LAMBDA {
        return wanted(j) ? (List::kByIndex ? min(lowest(j), splat(kLast - kBlock)) : (I)dist2[j])
                         : splat(kLast);
      });
      if (tier == 0) {
        offer_leaf(query, child, list);
      } else {
        --tier, group = child;
        measure_boxes(query, tier, group, path[tier]);
      }
    }
  }

  const Tree<T>& tree_;
  const WideTree<T> wide_;
  Dim dim_;
};

// Meets a request by a walk for each query. The points have a wide tree.
template <class T>
void walk(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request, int threads);

}  // namespace pointops::cpu::POINTOPS_ISA
