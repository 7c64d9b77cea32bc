// A packet's way down the wide tree. The box around its queries is measured against a node's 16 children at
// once, which rules out most. Those that remain are measured from every query, the most promising first.
#pragma once

#include "cpu/packet.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class T, class Dim, class Metric = SquaredEuclidean>
class Descent {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int L = kLanes<T>, kParts = kBlock / L;
  static constexpr Int<T> kDone = std::numeric_limits<Int<T>>::max();

 public:
  Descent(const Cloud<T>& points, Dim dim)
      : points_(points), dim_(dim), low_(per_axis<T>(dim)), high_(per_axis<T>(dim)) {}

  // Offers the leaves that some lane wants, depth first. Returns how many there were.
  template <class Collector>
  POINTOPS_INLINE int64_t search(const Packet<T, Dim, Metric>& packet, Collector& collector) {
    const Tree<T>& tree = *points_.tree;
    const WideTree<T>& wide = *points_.wide;
    for (int64_t d = 0; d < dim_; ++d) {
      low_[d] = min_across(min(packet.axis(d), splat(kInfinity<T>)));
      high_[d] = max_across(max(packet.axis(d), splat(-kInfinity<T>)));
    }
    const auto used = packet.axis(0) == packet.axis(0);
    const auto furthest_wanted = [&]() POINTOPS_LAMBDA {  // finite, so that no spare child is within it
      return max_across(used ? min(collector.bound(), splat(std::numeric_limits<T>::max())) : V{});
    };
    V reach = furthest_wanted();
    int tier = wide.tiers() - 1;
    int64_t leaves = 0;
    Group above[WideTree<T>::kMostTiers], group = open<Collector::kByIndex>(tier, 0);
    for (;;) {
      // Chosen before the last leaf narrows the choice, so that the next one need not wait for it.
      const I first = group.first();
      if (!group.narrow(reach)) {
        if (++tier == wide.tiers()) return leaves;
        group = above[tier];
        group.narrow(reach);
        continue;
      }
      group.remove(first);
      const int lane = first[0] & (kBlock - 1);
      const V dist2 = packet.dist2_to_box(wide.boxes(tier, group.number) + lane, kBlock);
      if (!collector.wants(dist2, wide.lowest(tier, group.number)[lane])) continue;
      const int64_t child = wide.child(tier, group.number, lane);
      if (tier > 0) {
        above[tier] = group;
        group = open<Collector::kByIndex>(--tier, child);
        continue;
      }
      for (int64_t i = child * kBlock; i < (child + 1) * kBlock; i += kChains) {
        const Int<T>* const index = tree.index() + i;
        packet.template offer<kChains>(collector, tree.column(0) + i, 1, tree.stride(),
                                       [&](int j) POINTOPS_LAMBDA { return index[j]; });
      }
      collector.end_block();
      if (!Collector::kByIndex) reach = furthest_wanted();
      ++leaves;
    }
  }

 private:
  // The children of a node that are still to be visited.
  struct Group {
    V dist2[kParts];  // from the packet's box. No query is nearer, rounding included.
    I rank[kParts];   // the order of visits, with the child's lane in the last bits
    int64_t number;

    POINTOPS_INLINE I first() const {
      I least = rank[0];
      unrolled<kParts>([&](int j) POINTOPS_LAMBDA { least = min(rank[j], least); });
      return min_across(least);
    }
    POINTOPS_INLINE void remove(I one) {
      unrolled<kParts>([&](int j) POINTOPS_LAMBDA { rank[j] = rank[j] == one ? splat(kDone) : rank[j]; });
    }
    // Returns whether any child is left.
    POINTOPS_INLINE bool narrow(V reach) {
      Mask left = 0;
      unrolled<kParts>([&](int j) POINTOPS_LAMBDA {
        rank[j] = dist2[j] <= reach ? rank[j] : splat(kDone);
        left |= less(rank[j], splat(kDone));
      });
      return left;
    }
  };

  // Children are ranked by their distance from the packet's middle, or by their lowest index.
  template <bool ByIndex>
  POINTOPS_INLINE Group open(int tier, int64_t number) const {
    const T* const boxes = points_.wide->boxes(tier, number);
    Group group;
    group.number = number;
    unrolled<kParts>([&](int j) POINTOPS_LAMBDA {
      V from_box{}, from_middle{};
      for (int64_t d = 0; d < dim_; ++d) {
        const V low = load(boxes + d * kBlock + j * L), high = load(boxes + (dim_ + d) * kBlock + j * L);
        const V middle = low_[d] / 2 + high_[d] / 2;
        from_box = Metric::add(from_box, max(max(low - high_[d], low_[d] - high), V{}));
        from_middle = Metric::add(from_middle, middle - min(max(middle, low), high));
      }
      const I rank = ByIndex ? load(points_.wide->lowest(tier, number) + j * L) : (I)from_middle;
      group.dist2[j] = from_box;
      group.rank[j] = (rank & -kBlock) | (lane_numbers<Int<T>>() + j * L);
    });
    return group;
  }

  const Cloud<T>& points_;
  Dim dim_;
  PerAxis<T, Dim> low_, high_;  // the packet's box, in every lane
};

}  // namespace pointops::cpu::POINTOPS_ISA
