// Neighbour search in one pair of clouds, which kNN, ball query, tubes, interpolation and Chamfer all use.
#pragma once

#include <optional>

#include "cpu/tree.h"
#include "cpu/wide_tree.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class T>
struct Cloud {
  const T* rows;
  int64_t size;
  int64_t dim;
  std::optional<Tree<T>> tree{};
  std::optional<Tree<T>> columns{};   // a tree of one leaf, which keeps the points' order
  std::optional<WideTree<T>> wide{};  // the same nodes as `tree`, regrouped
  Buffer<T> wide_memory{};            // unless it lies in a forest

  int64_t searched() const { return tree ? tree->size() : size; }  // a tree has only the finite points
  void build_tree(int threads) {
    if (!tree) tree.emplace(rows, size, dim, kBlock, threads);
  }
  void build_wide_tree() {
    if (wide) return;
    wide_memory = Buffer<T>(WideTree<T>::words(tree->size(), dim));
    wide.emplace(wide_memory.get(), tree->size(), dim).fill(*tree);
  }
  void build_columns() {
    if (!columns) columns.emplace(rows, size, dim, round_up(size, kBlock), 1);
  }
};

// What to find, as in SearchArgs, and where to put it: k slots per query, each index raised by `base`.
template <class T>
struct Request {
  int64_t k;
  T radius2;
  bool by_index;
  bool pad_first;
  int64_t base;
  int64_t* idx;
  T* dist2;  // may be null

  // In tree order, queries write all over the results.
  void prefetch(int64_t query) const {
    __builtin_prefetch(idx + query * k, 1);
    if (dist2) __builtin_prefetch(dist2 + query * k, 1);
  }
  // A query's only slot. A negative `index` is missing.
  POINTOPS_INLINE void put(int64_t query, Int<T> index, T its_dist2) const {
    idx[query] = index < 0 ? -1 : index + base;
    if (dist2) dist2[query] = index < 0 ? kInfinity<T> : its_dist2;
  }
  // A query's slots, from lists of `found` points that have room for a vector more.
  POINTOPS_INLINE void put_list(int64_t query, int64_t found, const Int<T>* indices,
                                const T* distances) const {
    const bool repeats = pad_first && found > 0;
    const Int<T> offset = base;
    const auto spare_index = splat<Int<T>>(repeats ? indices[0] + offset : -1);
    for_each_vector<T>(k, [&](int64_t first, auto part) POINTOPS_LAMBDA {
      const int64_t from = std::min(first, found);
      const auto real = lane_numbers<Int<T>>() < Int<T>(found - from);
      const auto index = real ? load(indices + from) + (real & offset) : spare_index;
      store_wide(idx + query * k + first, index, std::min<int64_t>(k - first, kLanes<T>));
      if (!dist2) return;
      const Vec<T> spare = splat(repeats ? distances[0] : kInfinity<T>);
      part.store(dist2 + query * k + first, real ? load(distances + from) : spare);
    });
  }
  void mark_missing(int64_t begin, int64_t end) const {
    std::fill(idx + begin * k, idx + end * k, -1);
    if (dist2) std::fill(dist2 + begin * k, dist2 + end * k, kInfinity<T>);
  }
};

// Roughly the work of a search, by the cheaper algorithm.
double search_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k);

enum class Strategy {
  kScan,     // packets of queries against every point, screened first in many dimensions
  kInOrder,  // one query at a time against the points in order, until its ball is full
  kSifted,   // one query at a time against every point, then packets sort the nearest
  kPackets,  // packets of queries down the tree
  kSingly,   // one query at a time down the tree, for the nearest point in many dimensions
  kWalk,     // one query at a time down the wide tree, for queries that lie far apart
  kSelect,   // one query at a time against every point, for very long lists
};

// Builds the clouds' trees if they may pay and are not there yet. The two may be the same object.
// With `both_ways`, the reverse search follows and shares the cost of the trees.
template <class T>
Strategy plan_search(Cloud<T>& query, Cloud<T>& points, const Request<T>& request, Algorithm algorithm,
                     int threads, bool both_ways = false);

template <class T>
void find_neighbors(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request,
                    Strategy strategy, int threads);

}  // namespace pointops::cpu::POINTOPS_ISA
