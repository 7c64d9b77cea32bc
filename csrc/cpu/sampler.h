// Every point's distance from the picks of farthest point sampling so far, kept over the leaves of a tree.
// A pick changes only the leaves whose box is nearer to it than their farthest point is to the earlier picks.
#pragma once

#include <vector>

#include "common/formulas.h"
#include "cpu/tree.h"

namespace pointops::cpu::POINTOPS_ISA {

// Sampling takes candidates in this order.
template <class T>
struct Candidate {
  T dist2;
  Int<T> index;
  bool operator<(const Candidate& other) const {
    return dist2 > other.dist2 || (dist2 == other.dist2 && index < other.index);
  }
};

template <class T, class Dim>
class Sampler {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int kWays = kLanes<T>;

 public:
  Sampler(const Tree<T>& tree, Dim dim, int64_t leaf_size)
      : tree_(tree),
        dim_(dim),
        leaf_size_(leaf_size),
        padded_(round_up(tree.size(), kBlock)),
        dist2_(padded_) {
    std::fill_n(dist2_.get(), tree.size(), kInfinity<T>);
    std::fill(dist2_.get() + tree.size(), dist2_.get() + padded_, T(-1));
    // Regroup the tree so that a node has a child per lane. The groups of tier 0 hold leaves.
    for (int level = 0; tree.nodes(level) > 1; level += __builtin_ctz(kWays)) {
      const int64_t children = tree.nodes(level), groups = round_up(children, kWays) / kWays;
      Tier& tier = tiers_[depth_++] = {groups, Buffer<V>(groups * 2 * dim), Buffer<Lanes>(groups)};
      for (int64_t child = 0; child < groups * kWays; ++child) {
        const int64_t group = child / kWays, lane = child % kWays, from = std::min(child, children - 1);
        for (int64_t c = 0; c < 2 * dim; ++c)
          tier.boxes[group * 2 * dim + c][lane] = tree.box(level, from)[c];
        tier.farthest[group].dist2[lane] = child < children ? kInfinity<T> : T(-1);
        tier.farthest[group].index[lane] = tree.lowest(level, from);
      }
    }
  }

  // Adds a pick, and returns the next.
  POINTOPS_INLINE Candidate<T> add(const T* pick) {
    return (depth_ ? update_group(depth_ - 1, 0, pick) : update_leaf(0, pick, 1)).lane(0);
  }

  int64_t groups() const { return depth_ ? tiers_[0].groups : 0; }

  // Makes picks of at least `floor` within groups [begin, end), out of order but each with the distance that
  // it has in order. That holds for a pick if no leaf it would change has a better candidate: then nothing
  // picked before it can move it, and it moves nothing picked before it.
  // A pick that might reach other groups is left, so disjoint ranges may be drained at once.
  // Only tier 0 is kept up to date, until refresh().
  void drain(int64_t begin, int64_t end, T floor, std::vector<Candidate<T>>& picks) {
    Reach reach{begin, end};
    std::vector<uint16_t> left(end - begin);  // per group, the leaves whose candidates wait on other groups
    std::vector<uint64_t> waiting;            // leaves whose candidates each wait on the next
    for (int64_t group = begin; group < end;) {
      if (waiting.empty()) {
        const V dist2 = tiers_[0].farthest[group].dist2;
        // Without the cast, Clang makes a kind of vector that cannot choose between ours.
        const V open = (Vec<Int<T>>(1 << lane_numbers<Int<T>>()) & left[group - begin]) != 0 ? V{} : dist2;
        const V most = max_across(open);
        if (most[0] < floor) {
          ++group;
          continue;
        }
        waiting.push_back(group * kWays + first_lane(less_equal(most, open)));
      }
      const uint64_t leaf = waiting.back();
      const Candidate<T> own = candidate(leaf);
      if (own.dist2 < floor) {
        waiting.pop_back();
        continue;
      }
      const T* const pick = locate(leaf, own.index);
      reach.leaves.clear();
      if (left[leaf / kWays - begin] >> leaf % kWays & 1 || !find_reach(depth_ - 1, 0, pick, reach)) {
        for (uint64_t each : waiting) left[each / kWays - begin] |= 1 << each % kWays;
        waiting.clear();
        continue;
      }
      uint64_t best = leaf;
      for (uint64_t other : reach.leaves) best = candidate(other) < candidate(best) ? other : best;
      if (best != leaf) {
        waiting.push_back(best);
        continue;
      }
      for (uint64_t other : reach.leaves) {
        tiers_[0].farthest[other / kWays].set(other % kWays, update_leaf(other, pick, tree_.stride()));
      }
      picks.push_back(own);
      waiting.pop_back();
    }
  }

  // Returns the next pick.
  Candidate<T> refresh() {
    for (int tier = 1; tier < depth_; ++tier) {
      for (int64_t child = 0; child < tiers_[tier - 1].groups; ++child) {
        tiers_[tier].farthest[child / kWays].set(child % kWays, tiers_[tier - 1].farthest[child].best());
      }
    }
    return tiers_[depth_ - 1].farthest[0].best().lane(0);
  }

 private:
  // A candidate per lane.
  struct Lanes {
    V dist2;
    I index;

    POINTOPS_INLINE Candidate<T> lane(int i) const { return {dist2[i], index[i]}; }
    POINTOPS_INLINE Lanes best() const {  // in every lane
      const V most = max_across(dist2);
      return {most, min_across(dist2 == most ? index : splat<Int<T>>(kMaxCloudSize))};
    }
    POINTOPS_INLINE void set(Int<T> lane, Lanes from) {
      dist2 = lane_numbers<Int<T>>() == lane ? from.dist2 : dist2;
      index = lane_numbers<Int<T>>() == lane ? from.index : index;
    }
  };
  struct Tier {
    int64_t groups;
    Buffer<V> boxes;
    Buffer<Lanes> farthest;
  };
  // The leaves that a pick would change, among the groups [begin, end).
  struct Reach {
    int64_t begin, end;
    std::vector<int64_t> leaves{};
  };

  // The children that a pick may change. Its coordinates are `step` apart.
  POINTOPS_INLINE Mask changed_by(int tier, int64_t group, const T* pick, int64_t step) const {
    const V* box = &tiers_[tier].boxes[group * 2 * dim_];
    const auto gap = [&](int64_t d) POINTOPS_LAMBDA {
      return min(max(splat(pick[d * step]), box[d]), box[dim_ + d]) - pick[d * step];
    };
    V dist2 = square(gap(0));
    for (int64_t d = 1; d < dim_; ++d) dist2 = add_square(dist2, gap(d));
    return less(dist2, tiers_[tier].farthest[group].dist2);
  }

  POINTOPS_INLINE Lanes update_leaf(int64_t leaf, const T* __restrict pick, int64_t step) {
    const int64_t end = std::min((leaf + 1) * leaf_size_, padded_), stride = tree_.stride();
    const T* __restrict points = tree_.column(0);
    const Int<T>* __restrict index = tree_.index();
    T* __restrict nearest = dist2_.get();
    Lanes lanes{splat(T(-1)), I{}};
    for (int64_t i = leaf * leaf_size_; i < end; i += kLanes<T>) {
      V dist2 = square(load(points + i) - pick[0]);
      for (int64_t d = 1; d < dim_; ++d)
        dist2 = add_square(dist2, load(points + d * stride + i) - pick[d * step]);
      dist2 = min(dist2, load(nearest + i));
      store(nearest + i, dist2);
      lanes.index = dist2 > lanes.dist2 ? load(index + i) : lanes.index;
      lanes.dist2 = max(dist2, lanes.dist2);
    }
    return lanes.best();
  }

  Lanes update_group(int tier, int64_t group, const T* pick) {
    Lanes lanes = tiers_[tier].farthest[group];
    for (Mask changed = changed_by(tier, group, pick, 1); changed; changed &= changed - 1) {
      const int64_t child = group * kWays + first_lane(changed);
      lanes.set(first_lane(changed),
                tier ? update_group(tier - 1, child, pick) : update_leaf(child, pick, 1));
    }
    tiers_[tier].farthest[group] = lanes;
    return lanes.best();
  }

  // Returns false if the pick may reach beyond the range.
  bool find_reach(int tier, int64_t group, const T* pick, Reach& reach) const {
    if (tier == 0 && (group < reach.begin || group >= reach.end)) return false;
    for (Mask changed = changed_by(tier, group, pick, tree_.stride()); changed; changed &= changed - 1) {
      const int64_t child = group * kWays + first_lane(changed);
      if (tier == 0) {
        reach.leaves.push_back(child);
      } else if (!find_reach(tier - 1, child, pick, reach)) {
        return false;
      }
    }
    return true;
  }

  POINTOPS_INLINE Candidate<T> candidate(int64_t leaf) const {
    return tiers_[0].farthest[uint64_t(leaf) / kWays].lane(uint64_t(leaf) % kWays);
  }

  // The tree's copy of a point, which unlike the input is in the cache.
  POINTOPS_INLINE const T* locate(int64_t leaf, Int<T> index) const {
    for (int64_t position = leaf * leaf_size_;; position += kLanes<T>) {
      const Mask found = lanes_where(load(tree_.index() + position) == index);
      if (found) return tree_.column(0) + position + first_lane(found);
    }
  }

  const Tree<T>& tree_;
  Dim dim_;
  int64_t leaf_size_, padded_;
  Buffer<T> dist2_;
  Tier tiers_[28];
  int depth_ = 0;
};

}  // namespace pointops::cpu::POINTOPS_ISA
