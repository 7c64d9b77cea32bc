// The smallest keys that a warp has seen, in order, one in each lane.
#pragma once

#include "cuda/key.h"

namespace pointops::cuda {

template <class T>
class BestKeys {
 public:
  // Collects the `size` smallest keys, at most a warp's worth, of those that come after `after`.
  POINTOPS_DEVICE BestKeys(int size, Key<T> after) : last_(size - 1), after_(after) {}

  POINTOPS_DEVICE Key<T> mine() const { return mine_; }
  // The last key that is wanted so far. Only a smaller one can enter.
  POINTOPS_DEVICE Key<T> limit() const { return limit_; }

  // Takes one key from each lane.
  POINTOPS_DEVICE void offer(Key<T> key) {
    const bool wanted = key < limit_ && after_ < key;
    unsigned lanes = ballot(wanted);
    if (!lanes) return;
    if (count_lanes(lanes) > kMostInsertions) {
      merge(wanted ? key : Key<T>::none());
    } else {
      for (; lanes; lanes &= lanes - 1) insert(from_lane(key, lowest_bit(lanes)));
    }
    limit_ = from_lane(mine_, last_);
  }

 private:
  static constexpr int kMostInsertions = 10;  // an insertion takes 4 shuffles, and a merge 40

  POINTOPS_DEVICE void insert(Key<T> key) {
    const Key<T> previous = from_lane(mine_, (lane() + kWarp - 1) % kWarp);
    if (key < mine_) mine_ = lane() > 0 && key < previous ? previous : key;
  }

  // Sorts runs of `size` lanes that each rise and then fall, or the reverse.
  static POINTOPS_DEVICE Key<T> sort_bitonic(Key<T> key, int size, bool ascending) {
#pragma unroll
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const Key<T> other = from_partner(key, distance);
      const bool keeps_smaller = ((lane() & distance) == 0) == ascending;
      if ((other < key) == keeps_smaller) key = other;
    }
    return key;
  }

  // The lane-wise minimum of a rising and a falling sequence is bitonic, and holds their smaller half.
  POINTOPS_DEVICE void merge(Key<T> key) {
#pragma unroll
    for (int level = 1; level <= kWarpShift; ++level)
      key = sort_bitonic(key, 1 << level, lane() >> level & 1);
    mine_ = sort_bitonic(key < mine_ ? key : mine_, kWarp, true);
  }

  int last_;
  Key<T> after_;
  Key<T> mine_ = Key<T>::none();
  Key<T> limit_ = Key<T>::none();
};

}  // namespace pointops::cuda
