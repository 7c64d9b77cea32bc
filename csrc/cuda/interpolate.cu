// Inverse-distance means of features, and their gradients.
#include "common/formulas.h"
#include "cuda/ops.h"
#include "cuda/scatter.h"
#include "cuda/slots.h"

namespace pointops::cuda {
namespace {

template <class T>
struct Weighted {
  int64_t target;  // a row of the features, or -1
  T weight;
};

// One query's neighbours, with weights that sum to one.
template <class T>
struct Neighbors {
  const InterpolateArgs& args;
  List list;
  const T* dist2;
  InverseDistance<T> rule;
  T total;

  POINTOPS_DEVICE Neighbors(const InterpolateArgs& args, int64_t query, T total)
      : args(args),
        list(args.slots, query),
        dist2(static_cast<const T*>(args.dist2) + query * args.slots.k),
        rule(args.slots.k > 0 ? dist2[0] : T(0), T(args.power), T(args.eps)),
        total(total) {}
  POINTOPS_DEVICE Neighbors(const InterpolateArgs& args, int64_t query) : Neighbors(args, query, 1) {
    T sum = 0;
#pragma unroll 1
    for (int64_t j = 0; j < args.slots.k; ++j) sum += (*this)[j].weight;
    if (sum > 0) total = sum;
  }
  POINTOPS_DEVICE Weighted<T> operator[](int64_t j) const {
    const int64_t row = list.row(args.slots, j);
    return {row, row < 0 ? T(0) : rule.weight(dist2[j]) / total};
  }
};

template <class T>
POINTOPS_DEVICE T feature(const InterpolateArgs& args, int64_t row, int64_t channel) {
  return row < 0 ? T(0) : static_cast<const T*>(args.features)[row * args.channels + channel];
}

constexpr int kKept = 4;  // further neighbours are weighed again for each channel

template <class T, bool kFurther>
struct InterpolateRows {
  InterpolateArgs args;
  T* out;

  struct Row {
    Weighted<T> kept[kKept];
    T total;
  };
  POINTOPS_DEVICE Row prepare(int64_t query) const {
    const Neighbors<T> neighbors(args, query);
    Row row;
#pragma unroll
    for (int j = 0; j < kKept; ++j) row.kept[j] = j < args.slots.k ? neighbors[j] : Weighted<T>{-1, 0};
    row.total = neighbors.total;
    return row;
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t query, int64_t channel) const {
    T sum = 0;
    const auto add = [&](const Weighted<T>& one) {
      sum += one.weight * feature<T>(args, one.target, channel);
    };
#pragma unroll
    for (int j = 0; j < kKept; ++j) add(row.kept[j]);
    if constexpr (kFurther) {
      const Neighbors<T> neighbors(args, query, row.total);
#pragma unroll 1
      for (int64_t j = kKept; j < args.slots.k; ++j) add(neighbors[j]);
    }
    return sum;
  }
};

template <class T>
struct WeightedGradients {
  InterpolateArgs args;
  const T* grad;

  struct Row : Weighted<T> {
    int64_t query;
  };
  POINTOPS_DEVICE Row prepare(int64_t slot) const {
    const int64_t query = slot / args.slots.k;
    return {Neighbors<T>(args, query)[slot % args.slots.k], query};
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t channel) const {
    return row.weight * grad[row.query * args.channels + channel];
  }
};

// A warp per query. The gradient of a weight's logarithm is weight * grad . (feature - result).
template <class T>
struct DistanceGradients {
  static constexpr int kThreads = 128;
  InterpolateArgs args;
  const T* grad;
  T* grad_dist2;

  POINTOPS_DEVICE void run() const {
    const int64_t query = warp_in_grid(), k = args.slots.k;
    if (query >= args.slots.count * args.slots.queries) return;
    const Neighbors<T> neighbors(args, query);
    // Features are taken relative to the nearest one. Where that has nearly all the weight, the result is
    // close to it, and their difference would be lost in rounding just where the slope is steepest.
    const int64_t nearest = neighbors.list.row(args.slots, 0);
    T* dots = grad_dist2 + query * k;  // each is written and read by one lane
    T mean = 0;
    for (int64_t j = 0; j < k; ++j) {
      const Weighted<T> one = neighbors[j];
      T dot = 0;
      for (int64_t c = lane(); c < args.channels && one.target >= 0; c += kWarp) {
        dot += grad[query * args.channels + c] *
               (feature<T>(args, one.target, c) - feature<T>(args, nearest, c));
      }
      dot = warp_sum(dot);
      mean += one.weight * dot;
      if (j % kWarp == lane()) dots[j] = dot;
    }
    for (int64_t j = lane(); j < k; j += kWarp) {
      const T weight = neighbors[j].weight;
      dots[j] =
          weight > 0 ? neighbors.rule.dist2_gradient(neighbors.dist2[j], weight * (dots[j] - mean)) : T(0);
    }
  }
};

template <class T>
void run_interpolate(const Context& context, const InterpolateArgs& args) {
  const int64_t queries = args.slots.count * args.slots.queries;
  T* const out = static_cast<T*>(args.out);
  if (args.slots.k > kKept)
    return for_each_element(context, queries, args.channels, InterpolateRows<T, true>{args, out});
  for_each_element(context, queries, args.channels, InterpolateRows<T, false>{args, out});
}

template <class T>
void run_backward(const Context& context, const InterpolateBackwardArgs& args) {
  const InterpolateArgs& forward = args.forward;
  const T* grad = static_cast<const T*>(args.grad);
  scatter_slots<T>(context, forward.slots, WeightedGradients<T>{forward, grad}, args.grad_features,
                   forward.channels);
  if (args.grad_dist2 && forward.slots.k > 0) {
    launch_warps(context, forward.slots.count * forward.slots.queries,
                 DistanceGradients<T>{forward, grad, static_cast<T*>(args.grad_dist2)});
  }
}

}  // namespace

void interpolate(const Context& context, const InterpolateArgs& args) {
  (context.wide ? run_interpolate<double> : run_interpolate<float>)(context, args);
}

void interpolate_backward(const Context& context, const InterpolateBackwardArgs& args) {
  (context.wide ? run_backward<double> : run_backward<float>)(context, args);
}

}  // namespace pointops::cuda
