// Sorting networks that order a list per lane, all lanes at once and without a branch.
#pragma once

#include "cpu/simd.h"

namespace pointops::cpu::POINTOPS_ISA {

// Pairs of non-negative integers as wide as T, ordered by `major` and then `minor`. The pairs of one
// vector's lanes take kParts keys.
template <class T>
struct Key;

// Two 32-bit halves order like the double with the same bits, and every target has min and max for those.
template <>
struct Key<float> {
  using I = Vec<int32_t>;
  using Bits = Vec<uint64_t>;
  static constexpr int kParts = 2;           // even lanes, odd lanes
  static constexpr int32_t kBias = 1 << 20;  // keeps them normal numbers, which no rounding mode flushes
  static constexpr int32_t kMaxMajor = 0x7fe00000 - 1;
  static constexpr uint64_t kLow = 0xffffffff;
  Vec<double> bits;

  static POINTOPS_INLINE Key pack(I major, I minor, int part) {
    const Bits high = (Bits)(major + kBias), low = (Bits)minor;
    return {(Vec<double>)(part ? (high & ~kLow) | low >> 32 : high << 32 | (low & kLow))};
  }
  // `stride` separates the parts.
  static POINTOPS_INLINE void unpack(const Key* keys, int64_t stride, I& major, I& minor) {
    const Bits even = (Bits)keys[0].bits, odd = (Bits)keys[stride].bits;
    major = (I)(even >> 32 | (odd & ~kLow)) - kBias;
    minor = (I)((even & kLow) | odd << 32);
  }
  template <class Pick>
  static POINTOPS_INLINE Key shuffled(Key a, Key b) {
    return {shuffle<Pick>(a.bits, b.bits)};
  }
  static POINTOPS_INLINE void order(Key& low, Key& high) {
    const Vec<double> a = low.bits, b = high.bits;
    low.bits = min(a, b), high.bits = max(a, b);
  }
};

template <>
struct Key<double> {
  using I = Vec<int64_t>;
  static constexpr int kParts = 1;
  static constexpr int64_t kMaxMajor = std::numeric_limits<int64_t>::max();
  I major, minor;

  static POINTOPS_INLINE Key pack(I major, I minor, int) { return {major, minor}; }
  static POINTOPS_INLINE void unpack(const Key* keys, int64_t, I& major, I& minor) {
    major = keys->major, minor = keys->minor;
  }
  template <class Pick>
  static POINTOPS_INLINE Key shuffled(Key a, Key b) {
    return {shuffle<Pick>(a.major, b.major), shuffle<Pick>(a.minor, b.minor)};
  }
  static POINTOPS_INLINE void order(Key& low, Key& high) {
    // A comparison is -1 where it holds, so a lower minor turns "less" into "less or equal".
    const I swap = high.major + (high.minor < low.minor) < low.major;
    const I major = (low.major ^ high.major) & swap, minor = (low.minor ^ high.minor) & swap;
    low.major ^= major, high.major ^= major, low.minor ^= minor, high.minor ^= minor;
  }
};

// Plain numbers, none of them NaN.
template <class T>
struct Number {
  Vec<T> value;

  static POINTOPS_INLINE void order(Number& low, Number& high) {
    const Vec<T> a = low.value, b = high.value;
    low.value = min(a, b), high.value = max(a, b);
  }
};

constexpr int kRun = 16;  // keys that a network orders in registers

// The steps below are Batcher's. Each works on keys[First + Step * i] for i below Size.
template <int Size, int First, int Step, class K>
POINTOPS_INLINE void merge_halves(K* keys) {
  if constexpr (Size == 2) {
    K::order(keys[First], keys[First + Step]);
  } else {
    merge_halves<Size / 2, First, 2 * Step>(keys);
    merge_halves<Size / 2, First + Step, 2 * Step>(keys);
    unrolled<Size / 2 - 1>([&](int i) POINTOPS_LAMBDA {
      K::order(keys[First + (2 * i + 1) * Step], keys[First + (2 * i + 2) * Step]);
    });
  }
}

template <int Size = kRun, int First = 0, class K>
POINTOPS_INLINE void sort_run(K* keys) {
  if constexpr (Size > 1) {
    sort_run<Size / 2, First>(keys);
    sort_run<Size / 2, First + Size / 2>(keys);
    merge_halves<Size, First, 1>(keys);
  }
}

// Sorts a run that rises and then falls, or a rotation of one.
template <int Size = kRun, class K>
POINTOPS_INLINE void sort_bitonic_run(K* keys) {
  if constexpr (Size > 1) {
    unrolled<Size / 2>([&](int i) POINTOPS_LAMBDA { K::order(keys[i], keys[i + Size / 2]); });
    sort_bitonic_run<Size / 2>(keys);
    sort_bitonic_run<Size / 2>(keys + Size / 2);
  }
}

// From here on, sizes are kRun times a power of two.
template <class K>
void sort_bitonic(K* keys, int64_t size) {
  if (size == kRun) {
    K run[kRun];
    unrolled<kRun>([&](int i) POINTOPS_LAMBDA { run[i] = keys[i]; });
    sort_bitonic_run(run);
    unrolled<kRun>([&](int i) POINTOPS_LAMBDA { keys[i] = run[i]; });
    return;
  }
  for (int64_t i = 0; i < size / 2; ++i) K::order(keys[i], keys[i + size / 2]);
  sort_bitonic(keys, size / 2);
  sort_bitonic(keys + size / 2, size / 2);
}

// Orders the last `size` keys before `end` against the sorted `other`, back to front. If the keys before
// `end` were sorted, they are now the smallest of both lists, and bitonic.
template <class K>
POINTOPS_INLINE void keep_smallest(K* end, K* other, int64_t size) {
  for (int64_t i = 0; i < size; ++i) K::order(end[-1 - i], other[i]);
}

// Sorts keys whose runs are sorted already.
template <class K>
void merge_runs(K* keys, int64_t size) {
  if (size == kRun) return;
  const int64_t half = size / 2;
  merge_runs(keys, half);
  merge_runs(keys + half, half);
  keep_smallest(keys + half, keys + half, half);
  sort_bitonic(keys, half);
  sort_bitonic(keys + half, half);
}

}  // namespace pointops::cpu::POINTOPS_ISA
