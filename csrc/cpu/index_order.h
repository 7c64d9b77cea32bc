// Puts distinct indices in order, without the branches that a comparison sort would mispredict.
#pragma once

#include <numeric>
#include <vector>

#include "cpu/tree.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class Index>
class IndexOrder {
  static constexpr int L = kLanes<Index>;
  static constexpr int64_t kMostRanked = 8 * L;
  static constexpr int kMostDigitBits = 10;

 public:
  // Every index is below `limit`.
  explicit IndexOrder(int64_t limit) {
    while (limit > int64_t{1} << bits_) ++bits_;
  }

  // The positions in `index`, by ascending index. It has room for a vector more than `size`.
  const Index* of(const Index* index, int64_t size) {
    if (int64_t(order_.size()) < size) order_.resize(2 * size), spare_.resize(2 * size);
    size <= kMostRanked ? rank(index, size) : sort_by_digits(index, size);
    return order_.data();
  }

 private:
  // An index's place is the number of smaller ones.
  void rank(const Index* index, int64_t size) {
    std::fill_n(order_.data(), size, 0);  // in range even if a damaged tree repeats an index
    for (int64_t first = 0; first < size; first += L) {
      const Vec<Index> these = load(index + first);
      Vec<Index> places{};
#pragma GCC unroll 4
      for (int64_t i = 0; i < size; ++i) places -= splat(index[i]) < these;
      for (int lane = 0; lane < std::min<int64_t>(L, size - first); ++lane)
        order_[places[lane]] = first + lane;
    }
  }

  void sort_by_digits(const Index* index, int64_t size) {
    std::iota(order_.data(), order_.data() + size, 0);
    const int passes = (bits_ + kMostDigitBits - 1) / kMostDigitBits,
              digit_bits = (bits_ + passes - 1) / passes;
    for (int shift = 0; shift < bits_; shift += digit_bits) {
      const auto digit = [&](Index position) { return index[position] >> shift & ((1 << digit_bits) - 1); };
      Index starts[1 << kMostDigitBits];
      std::fill_n(starts, 1 << digit_bits, 0);
      for (int64_t i = 0; i < size; ++i) ++starts[digit(i)];
      std::exclusive_scan(starts, starts + (1 << digit_bits), starts, Index(0));
      for (int64_t i = 0; i < size; ++i) spare_[starts[digit(order_[i])]++] = order_[i];
      order_.swap(spare_);
    }
  }

  int bits_ = 1;
  std::vector<Index> order_, spare_;
};

}  // namespace pointops::cpu::POINTOPS_ISA
