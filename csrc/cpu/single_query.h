// Searches for one query at a time, where a packet would not pay.
#pragma once

#include <vector>

#include "common/formulas.h"
#include "cpu/search.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class T>
struct Match {
  T dist2;
  Int<T> index;
  int64_t leaves;  // that were visited
};

// The nearest point, with points across the lanes. In many dimensions a packet's queries part ways at once,
// so if each has a close match, as a reconstruction does, they are better searched one by one.
template <class T>
Match<T> find_nearest(const T* query, int64_t dim, const Tree<T>& tree, T radius2) {
  struct Visit {
    T dist2;  // a lower bound from one axis, since a whole box costs as much as a leaf
    int level;
    int64_t node;
  };
  Match<T> best{radius2, -1, 0};
  const auto improves = [&](T dist2, Int<T> index) {
    return dist2 < best.dist2 || (dist2 == best.dist2 && index < best.index);
  };
  Visit stack[33] = {{0, tree.top_level(), 0}};
  for (int pending = 1; pending > 0;) {
    const Visit at = stack[--pending];
    if (!improves(at.dist2, tree.lowest(at.level, at.node))) continue;
    if (at.level > 0) {
      const int64_t axis = tree.axis(at.level, at.node);
      const auto child = [&](int64_t node) {
        const T* const box = tree.box(at.level - 1, node);
        const T gap = query[axis] - min(max(query[axis], box[axis]), box[dim + axis]);
        return Visit{square(gap), at.level - 1, node};
      };
      const Visit left = child(2 * at.node), right = child(2 * at.node + 1);
      for (Visit next : {right.dist2 < left.dist2 ? left : right, right.dist2 < left.dist2 ? right : left}) {
        next.dist2 = max(at.dist2, next.dist2);  // an empty child stays NaN
        stack[pending++] = next;
      }
      continue;
    }
    ++best.leaves;
    for (int64_t i = at.node * kBlock; i < (at.node + 1) * kBlock; i += kLanes<T>) {
      Vec<T> sum = square(load(tree.column(0) + i) - query[0]);
      for (int64_t d = 1; d < dim && (d % 8 || less_equal(sum, splat(best.dist2))); ++d) {
        sum = add_square(sum, load(tree.column(d) + i) - query[d]);
      }
      for (Mask near = less_equal(sum, splat(best.dist2)); near; near &= near - 1) {
        const int lane = first_lane(near);
        if (improves(sum[lane], tree.index()[i + lane]))
          best.dist2 = sum[lane], best.index = tree.index()[i + lane];
      }
    }
  }
  return best;
}

// Fills the slots of the query in `row` when they are very many, as in a crop around one point. Candidates
// pile up, and whenever there are twice too many the worse half is dropped.
template <class T, class Dim>
void select_neighbors(const Cloud<T>& query, int64_t row, const Cloud<T>& points, Dim dim,
                      const Request<T>& request) {
  const int64_t k = request.k, room = request.by_index ? k : 2 * k;
  std::vector<std::pair<T, Int<T>>> found;
  found.reserve(std::min(room, points.size));
  T bound = request.radius2;  // a later point that ties with it has a higher index
  const auto keep_nearest = [&] {
    std::nth_element(found.begin(), found.begin() + (k - 1), found.end());
    found.resize(k);
    bound = found.back().first;
  };
  for (int64_t i = 0; i < points.size; ++i) {
    const T dist2 = distance2(query.rows + row * dim, points.rows + i * dim, dim);
    if (!(dist2 < bound)) continue;
    found.emplace_back(dist2, i);
    if (int64_t(found.size()) < room) continue;
    if (request.by_index) break;
    keep_nearest();
  }
  if (int64_t(found.size()) > k) keep_nearest();
  if (!request.by_index) std::sort(found.begin(), found.end());
  const int64_t count = found.size(), filled = request.pad_first && count > 0 ? k : count;
  if (filled < k) request.mark_missing(row, row + 1);
  for (int64_t j = 0; j < filled; ++j) {
    const auto [dist2, index] = found[j < count ? j : 0];
    request.idx[row * k + j] = index + request.base;
    if (request.dist2) request.dist2[row * k + j] = dist2;
  }
}

}  // namespace pointops::cpu::POINTOPS_ISA
