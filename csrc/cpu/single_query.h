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

// The first k points in a ball, with points across the lanes. Hits arrive in order, so nothing is sorted.
template <class T, class Dim>
class FirstInBall {
 public:
  FirstInBall(const Tree<T>& columns, Dim dim, const Request<T>& request)
      : columns_(columns),
        dim_(dim),
        request_(request),
        index_(std::min(request.k, columns.size()) + kStep + kLanes<T>),
        dist2_(std::min(request.k, columns.size()) + kStep + kLanes<T>) {}

  // Returns how many points it compared.
  POINTOPS_INLINE int64_t find(const T* query) {
    const int64_t size = round_up(columns_.size(), kBlock);
    Int<T>* index = index_.get();
    T* dist2 = dist2_.get();
    int64_t i = 0;
    const auto compare = [&](auto points) POINTOPS_LAMBDA {
      constexpr int kVectors = points / kLanes<T>;
      for (; i + points <= size && index - index_.get() < request_.k; i += points) {
        Vec<T> sums[kVectors];
        unrolled<kVectors>([&](int j) POINTOPS_LAMBDA { sums[j] = square(gap(query, 0, i, j)); });
        for (int64_t d = 1; d < dim_; ++d) {
          unrolled<kVectors>([&](int j)
                                 POINTOPS_LAMBDA { sums[j] = add_square(sums[j], gap(query, d, i, j)); });
        }
        unrolled<kVectors>([&](int j) POINTOPS_LAMBDA {
          const Mask hits = less(sums[j], splat(request_.radius2));
          index = compress(index, load(columns_.index() + i + j * kLanes<T>), hits);
          if (request_.dist2) dist2 = compress(dist2, sums[j], hits);
        });
      }
    };
    compare(std::integral_constant<int, kStep>());
    compare(std::integral_constant<int, kBlock>());
    found_ = std::min<int64_t>(index - index_.get(), request_.k);
    return i;
  }

  POINTOPS_INLINE void write(int64_t row) const {
    const int64_t k = request_.k;
    const bool repeats = request_.pad_first && found_ > 0;
    const Int<T> base = request_.base;
    const auto spare_index = splat<Int<T>>(repeats ? index_[0] + base : -1);
    for_each_vector<T>(k, [&](int64_t first, auto part) POINTOPS_LAMBDA {
      const int64_t from = std::min(first, found_);
      const auto real = lane_numbers<Int<T>>() < Int<T>(found_ - from);
      const auto index = real ? load(&index_[from]) + (real & base) : spare_index;
      store_wide(request_.idx + row * k + first, index, std::min<int64_t>(k - first, kLanes<T>));
      if (!request_.dist2) return;
      const Vec<T> spare = splat(repeats ? dist2_[0] : kInfinity<T>);
      part.store(request_.dist2 + row * k + first, real ? load(&dist2_[from]) : spare);
    });
  }

 private:
  static constexpr int kStep = 4 * kLanes<float>;  // points between two looks at the count
  static_assert(kStep % kBlock == 0);

  POINTOPS_INLINE Vec<T> gap(const T* query, int64_t d, int64_t first, int vector) const {
    return load(columns_.column(d) + first + vector * kLanes<T>) - query[d];
  }

  const Tree<T>& columns_;
  Dim dim_;
  const Request<T> request_;
  Buffer<Int<T>> index_;
  Buffer<T> dist2_;
  int64_t found_ = 0;
};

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
