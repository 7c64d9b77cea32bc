// Reads neighbour lists, and checks each index as it does.
#pragma once

#include "common/views.h"
#include "cuda/device.h"

namespace pointops::cuda {

POINTOPS_DEVICE bool require_indices(bool valid) {
  return require(valid, "idx must be -1 or the index of a row");
}

// The k slots of one query in one pair.
struct List {
  const int64_t* idx;
  int64_t pair;
  int64_t query;
  int64_t first_row;  // of its source, or -1 if it has none

  POINTOPS_DEVICE List(const Slots& slots, int64_t pair, int64_t query)
      : idx(slots.idx + (pair * slots.queries + query) * slots.k), pair(pair), query(query) {
    const int64_t source = slots.pairing.source(pair);
    first_row = source < 0 ? -1 : source * slots.rows;
  }
  // Lists are numbered as they lie in memory.
  POINTOPS_DEVICE List(const Slots& slots, int64_t list)
      : List(slots, list / slots.queries, list % slots.queries) {}

  // Moves on to the next query of the pair.
  POINTOPS_DEVICE void advance(const Slots& slots) { idx += slots.k, ++query; }

  // The row that slot j names, counted through all sources, or -1 if the slot is missing.
  POINTOPS_DEVICE int64_t row(const Slots& slots, int64_t j) const {
    return first_row < 0 ? -1 : row_of(slots, idx[j]);
  }
  // Likewise for any index into its source, which it must have.
  POINTOPS_DEVICE int64_t row_of(const Slots& slots, int64_t index) const {
    const bool valid = require_indices(slots.valid(index));
    return valid && index >= 0 ? first_row + index : -1;
  }
  // The row of its centre or anchor.
  POINTOPS_DEVICE int64_t center(const Slots& slots) const {
    return pair / slots.pairing.taps * slots.queries + query;
  }
};

struct Slot {
  List list;
  int64_t j;
  int64_t row;

  POINTOPS_DEVICE Slot(const Slots& slots, int64_t slot)
      : list(slots, slot / slots.k), j(slot % slots.k), row(list.row(slots, j)) {}
};

}  // namespace pointops::cuda
