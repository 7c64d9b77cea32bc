// Queries are searched in packets, one per lane, so each point or box costs one vector distance for them all.
// With a tree, the queries have one too, whose order makes a packet of close neighbours.
#pragma once

#include "common/formulas.h"
#include "cpu/search.h"

namespace pointops::cpu::POINTOPS_ISA {

template <class T, class Dim, class Metric = SquaredEuclidean>
class Packet {
  using V = Vec<T>;

 public:
  explicit Packet(Dim dim) : dim_(dim) {
    if constexpr (!kFixed) axes_ = Buffer<V>(dim);
  }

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

  POINTOPS_INLINE V dist2_to_box(const T* box) const {
    const auto gap = [&](int64_t d) POINTOPS_LAMBDA {
      return axes_[d] - min(max(axes_[d], splat(box[d])), splat(box[dim_ + d]));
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
  std::conditional_t<kFixed, V[3], Buffer<V>> axes_;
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

// Offers the leaves that some lane wants, depth first. Returns how many there were.
template <class T, class Dim, class Metric, class Collector>
POINTOPS_INLINE int64_t descend(const Packet<T, Dim, Metric>& packet, const Tree<T>& tree,
                                Collector& collector) {
  struct Visit {
    Vec<T> dist2;
    int64_t node;
    int level;
    Int<T> lowest;
  };
  Visit stack[32];
  int pending = 0, level = tree.top_level();
  int64_t node = 0, leaves = 0;
  for (;;) {
    if (level > 0) {
      --level, node *= 2;
      if (tree.outgrows_cache() && level > 0) {
        __builtin_prefetch(tree.box(level - 1, 2 * node));
        __builtin_prefetch(tree.box(level - 1, 2 * node + 2));
      } else if (tree.outgrows_cache()) {
        unrolled<2>([&](int child) POINTOPS_LAMBDA {
          unrolled<3>([&](int axis) POINTOPS_LAMBDA {
            __builtin_prefetch(tree.column(axis) + (node + child) * kBlock);
          });
          __builtin_prefetch(tree.index() + (node + child) * kBlock);
        });
      }
      const Vec<T> left = packet.dist2_to_box(tree.box(level, node));
      const Vec<T> right = packet.dist2_to_box(tree.box(level, node + 1));
      const Int<T> left_lowest = tree.lowest(level, node), right_lowest = tree.lowest(level, node + 1);
      const Mask to_left = collector.wants(left, left_lowest),
                 to_right = collector.wants(right, right_lowest);
      if (to_left && to_right) {
        // The lanes vote for the nearer child. A draw goes to the lower index, which wins ties.
        const Mask voters = to_left | to_right;
        const int lead = count_lanes(less(right, left) & voters) - count_lanes(less(left, right) & voters);
        const bool right_first = (Collector::kByIndex ? 0 : 2 * lead) + (right_lowest < left_lowest) > 0;
        stack[pending++] = {right_first ? left : right, node + !right_first, level,
                            right_first ? left_lowest : right_lowest};
        node += right_first;
        continue;
      }
      node += to_right != 0;
      if (to_left | to_right) continue;
    } else {
      for (int64_t i = node * kBlock; i < (node + 1) * kBlock; i += kChains) {
        const Int<T>* const index = tree.index() + i;
        packet.template offer<kChains>(collector, tree.column(0) + i, 1, tree.stride(),
                                       [&](int j) POINTOPS_LAMBDA { return index[j]; });
      }
      collector.end_block();
      ++leaves;
    }
    do {
      if (pending == 0) return leaves;
      --pending;
    } while (!collector.wants(stack[pending].dist2, stack[pending].lowest));
    node = stack[pending].node, level = stack[pending].level;
  }
}

}  // namespace pointops::cpu::POINTOPS_ISA
