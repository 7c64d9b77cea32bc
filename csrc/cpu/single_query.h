// The nearest point to one query, with points across the lanes. In many dimensions a packet's queries part
// ways at once, so if each has a close match, as a reconstruction does, they are better searched one by one.
#pragma once

#include "common/formulas.h"
#include "cpu/tree.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class T>
struct Match {
  T dist2;
  Int<T> index;
  int64_t leaves;  // that were visited
};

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

}  // namespace pointops::cpu::POINTOPS_ISA
