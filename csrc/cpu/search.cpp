// Queries are searched in packets, one per lane, so each point or box costs one vector distance for them all.
// With a tree, the queries have one too, whose order makes a packet of close neighbours.
#include "cpu/search.h"

#include <cmath>

#include "common/formulas.h"
#include "cpu/collectors.h"
#include "cpu/kernels.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

template <class T, class Dim>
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
    V sum = square(gap(0));
    for (int64_t d = 1; d < dim_; ++d) sum = add_square(sum, gap(d));
    return sum;
  }

  // Offers N points, `step` apart with their axes `stride` apart. Their sums are independent chains.
  template <int N, class Collector, class Index>
  POINTOPS_INLINE void offer(Collector& collector, const T* points, int64_t step, int64_t stride,
                             Index index) const {
    V sum[N];
    unrolled<N>([&](int j) POINTOPS_LAMBDA { sum[j] = square(axes_[0] - points[j * step]); });
    for (int64_t d = 1; d < dim_; ++d) {
      unrolled<N>([&](int j) POINTOPS_LAMBDA {
        sum[j] = add_square(sum[j], axes_[d] - points[j * step + d * stride]);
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
template <class T, class Dim, class Collector>
POINTOPS_INLINE bool scan(const Packet<T, Dim>& packet, const T* rows, int64_t size, Dim dim,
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
template <class T, class Dim, class Collector>
POINTOPS_INLINE int64_t descend(const Packet<T, Dim>& packet, const Tree<T>& tree, Collector& collector) {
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

template <class T, class Dim, class Collector>
void search_packets(const Cloud<T>& query, const Cloud<T>& points, Dim dim, Collector collector,
                    int64_t begin, int64_t end) {
  const int64_t queries = query.tree ? query.tree->size() : query.size;
  Packet<T, Dim> packet(dim);
  // A crowded ball is costly in the tree, but the first few points of the cloud may fill it. So after a
  // costly descent the next packets scan for as long as that took, until one fails to finish.
  int64_t prefix = points.tree ? 0 : points.size, pause = 0;
  for (int64_t first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>) {
    const int count = std::min<int64_t>(kLanes<T>, queries - first);
    packet.fill(query, first, count);
    collector.reset();
    if (!scan(packet, points.rows, prefix, dim, collector) && points.tree && points.tree->size() > 0) {
      if (prefix) collector.reset(), pause = 16;
      const int64_t leaves = descend(packet, *points.tree, collector);
      prefix =
          Collector::kByIndex && --pause < 0 && leaves >= 32 ? std::min(4 * leaves * kBlock, points.size) : 0;
    }
    collector.write(packet.rows, count, !query.tree);
  }
}

// The cost model, fitted on AVX-512. Only the choice of algorithm and the sharing of work depend on it.
double merge_cycles(int64_t k) { return k == 1 ? 0 : 6 + std::min<int64_t>(k, 64) / 5.0 + k / 40.0; }

double scan_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k) {
  const double packets = (queries + kLanes<float> - 1) / kLanes<float>;
  const double merged = std::min<double>(points, 2.0 * k * std::min<int64_t>(queries, kLanes<float>));
  return packets * (50 + points * 1.0 * dim + merged * merge_cycles(k));
}

double tree_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k) {
  const double packets = (queries + kLanes<float> - 1) / kLanes<float>;
  // With every further dimension, boxes prune less.
  const double visited =
      std::min<double>(points, (100 + 6.0 * k) * (1 << std::clamp<int64_t>(dim - 3, 0, 8)));
  return (queries + points) * (25 + 5.0 * dim) +
         packets * (300 + visited * (1.5 * dim + merge_cycles(k) / 2));
}

}  // namespace

double search_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k) {
  return std::min(scan_cycles(queries, points, dim, k), tree_cycles(queries, points, dim, k));
}

template <class T>
void find_neighbors(Cloud<T>& query, Cloud<T>& points, const Request<T>& request, Algorithm algorithm,
                    int threads) {
  if (query.size == 0 || request.k == 0) return;
  if (points.size == 0) return request.mark_missing(0, query.size);
  const double by_scan = scan_cycles(query.size, points.size, points.dim, request.k);
  const double by_tree = tree_cycles(query.size, points.size, points.dim, request.k);
  if (algorithm == Algorithm::kAuto ? by_tree < by_scan : algorithm == Algorithm::kTree) {
    points.build_tree(threads);
    query.build_tree(threads);
  }
  const int64_t queries = query.tree ? query.tree->size() : query.size;
  for (int64_t i = 0; queries < query.size && i < query.size; ++i) {
    if (!is_finite(query.rows + i * query.dim, query.dim)) request.mark_missing(i, i + 1);
  }
  const int64_t packets = round_up(queries, kLanes<T>) / kLanes<T>;
  with_dim<T>(points.dim, [&](T, auto dim) {
    parallel_for(threads, packets, std::min(by_scan, by_tree) / packets, [&](int64_t begin, int64_t end) {
      if (request.by_index) {
        search_packets(query, points, dim, TopK<T, true>(request, points.size), begin, end);
      } else if (request.k > 1) {
        search_packets(query, points, dim, TopK<T, false>(request, points.size), begin, end);
      } else {
        search_packets(query, points, dim, Nearest<T>(request), begin, end);
      }
    });
  });
}

template void find_neighbors(Cloud<float>&, Cloud<float>&, const Request<float>&, Algorithm, int);
template void find_neighbors(Cloud<double>&, Cloud<double>&, const Request<double>&, Algorithm, int);

namespace {

template <class T>
void search_batch(const Context& context, const SearchArgs& args) {
  const Clouds &query = args.query, &points = args.points;
  const int64_t taps = args.pairing.taps, k = args.k;
  T* const dist2 = static_cast<T*>(args.dist2);
  expect_writes(args.idx, query.total_rows() * taps * k * sizeof(int64_t));
  expect_writes(dist2, query.total_rows() * taps * k * sizeof(T));
  const auto cycles = [&](int64_t q) {
    return taps *
           search_cycles(query.length(q), args.pairing.frames ? points.rows : points.length(q), query.dim, k);
  };
  for_each_cloud(context.threads, taps ? query.count : 0, cycles, [&](int64_t q, int threads) {
    Cloud<T> queries{query.cloud<T>(q), query.length(q), query.dim};
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t b = args.pairing.source(q * taps + tap);
      const int64_t slot = (query.start(q) * taps + tap * query.capacity(q)) * k;
      const Request<T> request{k,
                               T(args.radius2),
                               args.by_index,
                               args.pad_first,
                               b < 0 ? 0 : points.index_base(b),
                               args.idx + slot,
                               dist2 ? dist2 + slot : nullptr};
      request.mark_missing(b < 0 ? 0 : queries.size, query.capacity(q));
      if (b < 0) continue;
      Cloud<T> source{points.cloud<T>(b), points.length(b), points.dim};
      const bool same = source.rows == queries.rows && source.size == queries.size;
      find_neighbors(queries, same ? queries : source, request, context.algorithm, threads);
    }
  });
}

}  // namespace

void search(const Context& context, const SearchArgs& args) {
  check(args.query);
  check(args.points);
  check(args.pairing);
  context.wide ? search_batch<double>(context, args) : search_batch<float>(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
