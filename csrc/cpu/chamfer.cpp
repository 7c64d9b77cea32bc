#include <mutex>

#include "cpu/collectors.h"
#include "cpu/kernels.h"
#include "cpu/packet.h"
#include "cpu/screen.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

template <class T>
bool usable(const Cloud<T>& cloud) {
  Vec<T> zero{};
  for_each_vector<T>(cloud.size * cloud.dim, [&](int64_t i, auto part) {
    const Vec<T> v = part.load(cloud.rows + i);
    zero += v - v;
  });
  return cloud.size > 0 && sum_across(zero) == 0;
}

// Sums in double and in one fixed order, so every target gives the same result.
template <class T>
double mean_term(const T* dist2, int64_t size, bool squared) {
  constexpr int kSums = 8;
  double sums[kSums] = {}, total = 0;
  int64_t i = 0;
  for (; i + kSums <= size; i += kSums) {
    for (int j = 0; j < kSums; ++j) sums[j] += chamfer_term(dist2[i + j], squared);
  }
  for (; i < size; ++i) total += chamfer_term(dist2[i], squared);
  for (double sum : sums) total += sum;
  return total / size;
}

// Finds each query's nearest point, and from the same distances each point's nearest query.
template <class T>
struct Mutual : Nearest<T> {
  T* column_dist2;
  int64_t* column_idx;
  int64_t first_query = 0;

  POINTOPS_INLINE Mask wants(Vec<T>, Int<T>) const { return kAllLanes<T>; }
  POINTOPS_INLINE void offer(Vec<T> dist2, Int<T> index) {
    Nearest<T>::offer(dist2, index);
    if (!less(dist2, splat(column_dist2[index]))) return;
    const Vec<T> least = min_across(min(dist2, splat(kInfinity<T>)));
    column_dist2[index] = least[0];
    column_idx[index] = first_query + first_lane(less_equal(dist2, least));
  }
};

// Both directions in one scan, which halves the work when distances are long sums.
template <class T>
void scan_both_ways(const Cloud<T>& x, const Cloud<T>& y, const Request<T>& there, const Request<T>& back,
                    int threads) {
  const Cloud<T> in_order{x.rows, x.size, x.dim};
  back.mark_missing(0, y.size);
  std::mutex merging;
  parallel_for(threads, round_up(x.size, kLanes<T>) / kLanes<T>, y.size * y.dim,
               [&](int64_t begin, int64_t end) {
                 const Buffer<T> dist2(y.size);
                 const Buffer<int64_t> idx(y.size);
                 Request<T>{1, 0, false, false, 0, idx.get(), dist2.get()}.mark_missing(0, y.size);
                 Mutual<T> collector{Nearest<T>(there), dist2.get(), idx.get()};
                 Packet<T, int64_t> packet(x.dim);
                 for (int64_t first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>) {
                   const int count = std::min<int64_t>(kLanes<T>, x.size - first);
                   packet.fill(in_order, first, count);
                   collector.reset();
                   collector.first_query = back.base + first;
                   scan(packet, y.rows, y.size, y.dim, collector);
                   collector.write(packet.rows, count, true);
                 }
                 const std::lock_guard lock(merging);
                 for (int64_t j = 0; j < y.size; ++j) {
                   if (std::pair(dist2[j], idx[j]) < std::pair(back.dist2[j], back.idx[j]))
                     back.dist2[j] = dist2[j], back.idx[j] = idx[j];
                 }
               });
}

template <class T>
void forward(const Context& context, const ChamferArgs& args) {
  const Clouds &x = args.x, &y = args.y;
  expect_writes(args.x_nearest, x.total_rows() * sizeof(int64_t));
  expect_writes(args.y_nearest, y.total_rows() * sizeof(int64_t));
  const auto cycles = [&](int64_t b) { return 2 * search_cycles(x.length(b), y.length(b), x.dim, 1); };
  for_each_cloud(context.threads, x.count, cycles, [&](int64_t b, int threads) {
    Cloud<T> xs{x.cloud<T>(b), x.length(b), x.dim}, ys{y.cloud<T>(b), y.length(b), y.dim};
    int64_t *const x_nearest = args.x_nearest + x.start(b), *const y_nearest = args.y_nearest + y.start(b);
    T& loss = static_cast<T*>(args.loss)[b];
    const bool defined = usable(xs) && usable(ys);
    std::fill(x_nearest + (defined ? xs.size : 0), x_nearest + x.capacity(b), -1);
    std::fill(y_nearest + (defined ? ys.size : 0), y_nearest + y.capacity(b), -1);
    loss = kNaN<T>;
    if (!defined) return;
    constexpr int64_t kPatch = 256;  // patches come by the thousand, so they stay off the heap
    T on_stack[kPatch];
    const int64_t both = xs.size + ys.size;
    const Buffer<T> on_heap = both > kPatch ? Buffer<T>(both) : Buffer<T>();
    T* const dist2 = both > kPatch ? on_heap.get() : on_stack;
    const Request<T> there{1, kInfinity<T>, false, false, y.index_base(b), x_nearest, dist2};
    const Request<T> back{1, kInfinity<T>, false, false, x.index_base(b), y_nearest, dist2 + xs.size};
    const bool one_scan = x.dim >= cost::kLeastMutualDim;  // would serve both directions, as the trees do
    const Strategy strategy = plan_search(xs, ys, there, context.algorithm, threads, !one_scan);
    if (strategy == Strategy::kScan && one_scan) {
      const bool screened = std::min(xs.size, ys.size) * x.dim >= cost::kLeastScreenedBothWays &&
                            screen_pays(ys, xs, back) && screen(xs, ys, there, threads) &&
                            screen(ys, xs, back, threads);
      if (!screened) scan_both_ways(xs, ys, there, back, threads);
    } else {
      find_neighbors(xs, ys, there, strategy, threads);
      find_neighbors(ys, xs, back, plan_search(ys, xs, back, context.algorithm, threads), threads);
    }
    loss = mean_term(there.dist2, xs.size, args.squared) + mean_term(back.dist2, ys.size, args.squared);
  });
}

// Adds the gradients of the mean distance from cloud b of `from` to cloud b of `to`. Either may be null.
template <class T, class Dim>
POINTOPS_INLINE void add_gradients(const Clouds& from, const Clouds& to, int64_t b, Dim dim,
                                   const int64_t* nearest, T grad, bool squared, T* grad_from, T* grad_to) {
  const int64_t size = from.length(b), targets = to.length(b), base = to.index_base(b);
  const T *const points = from.cloud<T>(b), *const others = to.cloud<T>(b);
  const T scale = grad / std::max<int64_t>(size, 1);
  nearest += from.start(b);
  for (int64_t i = 0; i < size; ++i) {
    if (nearest[i] == -1) continue;
    if (nearest[i] < base || nearest[i] >= base + targets) fail_index("nearest", nearest[i], base + targets);
    const int64_t j = nearest[i] - base;
    const T *const point = points + i * dim, *const other = others + j * dim;
    const T slope = scale * chamfer_slope(distance2(point, other, dim), squared);
    for (int64_t d = 0; d < dim; ++d) {
      const T pull = slope * (point[d] - other[d]);
      if (grad_from) grad_from[i * dim + d] += pull;
      if (grad_to) grad_to[j * dim + d] -= pull;
    }
  }
}

template <class T, class Dim>
void backward(const Context& context, const ChamferBackwardArgs& args, Dim dim) {
  const Clouds &x = args.x, &y = args.y;
  expect_writes(args.grad_x, x.total_rows() * dim * sizeof(T));
  expect_writes(args.grad_y, y.total_rows() * dim * sizeof(T));
  // A task fills the gradient of one side of one pair, so no two write to the same place.
  const int sides = (args.grad_x != nullptr) + (args.grad_y != nullptr);
  const double cycles =
      cost::kChamferGradientSlot(dim) * (x.total_rows() + y.total_rows()) / std::max<int64_t>(x.count, 1);
  parallel_for(context.threads, x.count * sides, cycles + 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t b = task / sides;
      const bool is_x = args.grad_x && task % sides == 0;
      const Clouds &own = is_x ? x : y, &other = is_x ? y : x;
      T* const out = static_cast<T*>(is_x ? args.grad_x : args.grad_y) + own.start(b) * dim;
      const T grad = args.grad_of_pair<T>(b);
      std::fill_n(out, own.capacity(b) * dim, T(0));
      add_gradients<T>(own, other, b, dim, is_x ? args.x_nearest : args.y_nearest, grad, args.squared, out,
                       nullptr);
      add_gradients<T>(other, own, b, dim, is_x ? args.y_nearest : args.x_nearest, grad, args.squared,
                       nullptr, out);
    }
  });
}

}  // namespace

void chamfer(const Context& context, const ChamferArgs& args) {
  check(args.x);
  check(args.y);
  context.wide ? forward<double>(context, args) : forward<float>(context, args);
}

void chamfer_backward(const Context& context, const ChamferBackwardArgs& args) {
  check(args.x);
  check(args.y);
  with_type_and_dim(context, args.x.dim,
                    [&](auto zero, auto dim) { backward<decltype(zero)>(context, args, dim); });
}

}  // namespace pointops::cpu::POINTOPS_ISA
