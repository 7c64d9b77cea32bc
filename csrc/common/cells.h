// The grid of voxelize, which every back end must agree on.
#pragma once

#include <cmath>
#include <cstring>

#include "common/views.h"

namespace pointops {

// A cell's number along one axis, from a coordinate over the cells' size. It stays a double, so no grid is
// too large. Adding zero turns -0 into 0, so that equal cells have equal bits.
POINTOPS_INLINE double cell_number(double quotient) { return std::floor(quotient) + 0.0; }

POINTOPS_INLINE uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Adds one axis to a cell's hash, which starts at zero. No result depends on it.
POINTOPS_INLINE uint64_t hash_axis(uint64_t hash, double number) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  hash ^= bits_of(number);
  return (hash ^ hash >> 32) * kGoldenRatio;  // whole numbers differ only in their high bits
}

// Where a search begins in a table of up to 2^32 slots.
POINTOPS_INLINE int64_t first_slot(uint64_t hash, int64_t slots) { return (hash >> 32) * slots >> 32; }

}  // namespace pointops
