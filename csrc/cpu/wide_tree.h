// Every fourth level of a tree, regrouped so that a node's 16 children are measured at once, as a
// leaf's 16 points are. The groups of tier 0 hold leaves. Like the tree's, the layout is the same on every
// target.
#pragma once

#include "cpu/tree.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class T>
class WideTree {
 public:
  static constexpr int kLevelsPerTier = 4;
  static constexpr int kMostTiers = 7;
  static_assert(kBlock == 1 << kLevelsPerTier && kMaxCloudSize <= int64_t{kBlock}
                                                                      << kLevelsPerTier * kMostTiers);

  // For a tree of `size` points in leaves of kBlock. `memory` holds words() values, which fill() writes.
  WideTree(T* memory, int64_t size, int64_t dim) : memory_(memory), dim_(dim) {
    for (int64_t children = groups_of(size); tiers_ == 0 || children > 1; children = groups_of(children)) {
      children_[tiers_] = children;
      first_[tiers_ + 1] = first_[tiers_] + groups_of(children);
      ++tiers_;
    }
  }
  static int64_t words(int64_t size, int64_t dim) {
    const WideTree shape(nullptr, size, dim);
    return shape.first_[shape.tiers_] * shape.group_words();
  }

  void fill(const Tree<T>& tree) {
    for (int tier = 0; tier < tiers_; ++tier) {
      for (int64_t child = 0; child < round_up(children_[tier], kBlock); ++child) {
        const int level = tier * kLevelsPerTier;
        const bool real = child < children_[tier];
        T* const corner = boxes(tier, child / kBlock) + child % kBlock;
        for (int64_t c = 0; c < 2 * dim_; ++c)
          corner[c * kBlock] = real ? tree.box(level, child)[c] : kInfinity<T>;
        lowest(tier, child / kBlock)[child % kBlock] = real ? tree.lowest(level, child) : 0;
      }
    }
  }

  int tiers() const { return tiers_; }
  // It is in range whatever the memory holds.
  int64_t child(int tier, int64_t group, int lane) const {
    return std::min(group * kBlock + lane, children_[tier] - 1);
  }
  // A block for each coordinate of the low corners, then of the high ones. Spare children lie at infinity.
  T* boxes(int tier, int64_t group) const { return memory_ + (first_[tier] + group) * group_words(); }
  Int<T>* lowest(int tier, int64_t group) const {
    return reinterpret_cast<Int<T>*>(boxes(tier, group) + 2 * dim_ * kBlock);
  }

 private:
  static int64_t groups_of(int64_t children) { return round_up(children, kBlock) / kBlock; }
  int64_t group_words() const { return (2 * dim_ + 1) * kBlock; }

  T* memory_;
  int64_t dim_;
  int tiers_ = 0;
  int64_t children_[kMostTiers] = {}, first_[kMostTiers + 1] = {};
};

}  // namespace pointops::cpu::POINTOPS_ISA
