// The share of a search that one warp or block takes.
#pragma once

#include "common/backend.h"
#include "cuda/clouds.h"
#include "cuda/key.h"

namespace pointops::cuda {

// Kernels take tiles of 2^shift queries, once for each tap.
POINTOPS_INLINE int64_t task_count(const SearchArgs& args, int shift) {
  return Tiles{args.query, shift}.total() * args.pairing.taps;
}

// One such tile, the cloud that it searches, and its rows of the result.
template <class T>
struct Task {
  const SearchArgs& args;
  const T* queries;
  int rows;  // to write
  int live;  // the leading rows that are not padding and have points to search
  int64_t source;
  const T* points = nullptr;
  int64_t first_point = 0;
  int size = 0;
  int64_t index_base = 0;
  int64_t first_row;
  T radius2;

  POINTOPS_DEVICE Task(const SearchArgs& args, int shift, int64_t task) : args(args), radius2(args.radius2) {
    const Clouds& query = args.query;
    const int64_t taps = args.pairing.taps, tap = task % taps;
    const Tile tile = Tiles{query, shift}[task / taps];
    source = args.pairing.source(tile.cloud * taps + tap);
    if (source >= 0) {
      points = args.points.cloud<T>(source);
      first_point = args.points.start(source);
      size = args.points.length(source);
      index_base = args.points.index_base(source);
    }
    queries = query.cloud<T>(tile.cloud) + tile.offset * query.dim;
    rows = tile.rows;
    live = size == 0 ? 0 : smaller<int64_t>(rows, query.length(tile.cloud) - tile.offset);
    first_row = query.start(tile.cloud) * taps + tap * query.capacity(tile.cloud) + tile.offset;
  }

  // An absent query is at no distance less than any radius, so it finds nothing.
  POINTOPS_DEVICE Point<T> query_or_absent(int row) const {
    return row < live ? Point<T>::load(queries, row) : Point<T>::absent();
  }
  POINTOPS_DEVICE Key<T> key(T dist2, int index) const {
    return dist2 < radius2 ? Key<T>{args.by_index ? 0 : to_rank(dist2), index} : Key<T>::none();
  }
  POINTOPS_DEVICE void write(int row, int slot, int index, T dist2) const {
    const int64_t at = (first_row + row) * args.k + slot;
    args.idx[at] = index == kNoIndex ? -1 : index_base + index;
    if (args.dist2) static_cast<T*>(args.dist2)[at] = index == kNoIndex ? T(INFINITY) : dist2;
  }
};

}  // namespace pointops::cuda
