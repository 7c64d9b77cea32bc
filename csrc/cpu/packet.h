// Queries are searched in packets, one per lane, so each point or box costs one vector distance for them all.
// With a tree, the queries have one too, whose order makes a packet of close neighbours.
#pragma once

#include <array>

#include "common/formulas.h"
#include "cpu/search.h"

namespace pointops::cpu::POINTOPS_ISA {

// A vector for each axis, which stays off the heap if their number is fixed.
template <class T, class Dim>
auto per_axis(Dim dim) {
  if constexpr (std::is_integral_v<Dim>) {
    return Buffer<Vec<T>>(dim);
  } else {
    return std::array<Vec<T>, Dim{}>{};
  }
}
template <class T, class Dim>
using PerAxis = decltype(per_axis<T>(Dim{}));

template <class T, class Dim, class Metric = SquaredEuclidean>
class Packet {
  using V = Vec<T>;

 public:
  explicit Packet(Dim dim) : dim_(dim), axes_(per_axis<T>(dim)) {}

  // Takes the queries from position `first` on: in tree order if they have a tree. Unused lanes are NaN.
  POINTOPS_INLINE void fill(const Cloud<T>& query, int64_t first, int count) {
    if (query.tree) {
      for (int64_t d = 0; d < dim_; ++d) axes_[d] = load(query.tree->column(d) + first);
      store(rows, load(query.tree->index() + first));
      return;
    }
    const T* from = query.rows + first * dim_;
    store(rows, lane_numbers<Int<T>>() + Int<T>(first));
    if (kFixed && count == kLanes<T>) return load_triples(from, &axes_[0]);
    for (int64_t d = 0; d < dim_; ++d) {
      axes_[d] = splat(kNaN<T>);
      for (int lane = 0; lane < count; ++lane) axes_[d][lane] = from[lane * dim_ + d];
    }
  }

  // The lanes that may find something.
  POINTOPS_INLINE Mask live() const {
    V zero{};
    for (int64_t d = 0; d < dim_; ++d) zero += axes_[d] - axes_[d];
    return less_equal(zero, V{});
  }

  POINTOPS_INLINE V axis(int64_t d) const { return axes_[d]; }

  // The box's coordinates are `step` apart.
  POINTOPS_INLINE V dist2_to_box(const T* box, int64_t step) const {
    const auto gap = [&](int64_t d) POINTOPS_LAMBDA {
      return axes_[d] - min(max(axes_[d], splat(box[d * step])), splat(box[(dim_ + d) * step]));
    };
    V sum = Metric::term(gap(0));
    for (int64_t d = 1; d < dim_; ++d) sum = Metric::add(sum, gap(d));
    return sum;
  }

  // Offers N points, `step` apart with their axes `stride` apart. Their sums are independent chains.
  template <int N, class Collector, class Index>
  POINTOPS_INLINE void offer(Collector& collector, const T* points, int64_t step, int64_t stride,
                             Index index) const {
    V sum[N];
    unrolled<N>([&](int j) POINTOPS_LAMBDA { sum[j] = Metric::term(axes_[0] - points[j * step]); });
    for (int64_t d = 1; d < dim_; ++d) {
      unrolled<N>([&](int j) POINTOPS_LAMBDA {
        sum[j] = Metric::add(sum[j], axes_[d] - points[j * step + d * stride]);
      });
    }
    unrolled<N>([&](int j) POINTOPS_LAMBDA { collector.offer(sum[j], index(j)); });
  }

  Int<T> rows[kLanes<T>];

 private:
  static constexpr bool kFixed = !std::is_integral_v<Dim>;
  Dim dim_;
  PerAxis<T, Dim> axes_;
};

constexpr int kChains = 8;

// Offers the first `size` points in order. Returns whether no later point can matter.
template <class T, class Dim, class Metric, class Collector>
POINTOPS_INLINE bool scan(const Packet<T, Dim, Metric>& packet, const T* rows, int64_t size, Dim dim,
                          Collector& collector) {
  const Mask live = packet.live();
  for (int64_t i = 0; i < size;) {
    const int64_t end = std::min(i + kBlock, size);
    const auto index = [&](int j) POINTOPS_LAMBDA { return Int<T>(i + j); };
    for (; i + kChains <= end; i += kChains)
      packet.template offer<kChains>(collector, rows + i * dim, dim, 1, index);
    for (; i < end; ++i) packet.template offer<1>(collector, rows + i * dim, dim, 1, index);
    collector.end_block();
    if (!(collector.wants(Vec<T>{}, end) & live)) return true;
  }
  return false;
}

}  // namespace pointops::cpu::POINTOPS_ISA
