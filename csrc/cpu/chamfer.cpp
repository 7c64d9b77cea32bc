#include "common/formulas.h"
#include "cpu/kernels.h"
#include "cpu/search.h"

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
    const int64_t most = std::max(xs.size, ys.size);
    const Buffer<T> on_heap = most > kPatch ? Buffer<T>(most) : Buffer<T>();
    T* const dist2 = most > kPatch ? on_heap.get() : on_stack;
    const auto one_way = [&](Cloud<T>& from, Cloud<T>& to, int64_t base, int64_t* nearest) {
      const Request<T> request{1, kInfinity<T>, false, false, base, nearest, dist2};
      find_neighbors(from, to, request, context.algorithm, threads);
      return mean_term(dist2, from.size, args.squared);
    };
    const double there = one_way(xs, ys, y.index_base(b), x_nearest);
    loss = there + one_way(ys, xs, x.index_base(b), y_nearest);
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
  const double cycles = 2.0 * dim * (x.total_rows() + y.total_rows()) / std::max<int64_t>(x.count, 1);
  parallel_for(context.threads, x.count * sides, cycles + 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t b = task / sides;
      const bool is_x = args.grad_x && task % sides == 0;
      const Clouds &own = is_x ? x : y, &other = is_x ? y : x;
      T* const out = static_cast<T*>(is_x ? args.grad_x : args.grad_y) + own.start(b) * dim;
      const T grad = static_cast<const T*>(args.grad)[b];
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
