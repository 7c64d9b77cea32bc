// The order in which points are chosen: by rank, then by lowest index.
#pragma once

#include <type_traits>

#include "cuda/device.h"

namespace pointops::cuda {

constexpr int kNoIndex = INT32_MAX;

// Floats that are not negative order as their bits do, and integers can use the warp's own minimum.
POINTOPS_DEVICE int32_t to_rank(float value) { return __float_as_int(value); }
POINTOPS_DEVICE long long to_rank(double value) { return __double_as_longlong(value); }
POINTOPS_DEVICE float from_rank(int32_t rank) { return __int_as_float(rank); }
POINTOPS_DEVICE double from_rank(long long rank) { return __longlong_as_double(rank); }

template <class T>
struct Key {
  std::conditional_t<sizeof(T) == 4, int32_t, long long> rank;
  int index;

  // Comes after every point.
  static POINTOPS_DEVICE Key none() { return {to_rank(T(INFINITY)), kNoIndex}; }
  POINTOPS_DEVICE bool found() const { return index != kNoIndex; }
  POINTOPS_DEVICE bool operator<(const Key& other) const {
    if constexpr (sizeof(T) == 4) {
      return joined() < other.joined();
    } else {
      return rank < other.rank || (rank == other.rank && index < other.index);
    }
  }

 private:
  POINTOPS_DEVICE int64_t joined() const {
    return static_cast<int64_t>(static_cast<uint64_t>(rank) << 32 | static_cast<uint32_t>(index));
  }
};

template <class T>
POINTOPS_DEVICE Key<T> from_lane(Key<T> key, int source) {
  return {from_lane(key.rank, source), from_lane(key.index, source)};
}
template <class T>
POINTOPS_DEVICE Key<T> from_partner(Key<T> key, int distance) {
  return {from_partner(key.rank, distance), from_partner(key.index, distance)};
}
template <class T>
POINTOPS_DEVICE Key<T> warp_min(Key<T> key) {
  const auto rank = warp_min(key.rank);
  return {rank, warp_min(key.rank == rank ? key.index : kNoIndex)};
}

}  // namespace pointops::cuda
