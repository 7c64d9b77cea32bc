// Channels-first features, in which a point is a column. Consecutive threads take consecutive queries.
#include "cuda/ops.h"
#include "cuda/scatter.h"
#include "cuda/slots.h"

namespace pointops::cuda {
namespace {

template <class T>
POINTOPS_DEVICE T weight_of(const ColumnsArgs& args, int64_t slot) {
  return args.weights ? static_cast<const T*>(args.weights)[slot] : T(1);
}

// The point that a slot names in its cloud, or -1.
POINTOPS_DEVICE int64_t point_of(const Slots& slots, int64_t slot) {
  const int64_t index = slots.idx[slot];
  return require_indices(slots.valid(index)) ? index : -1;
}

constexpr int kBand = 8;  // the channels that share one thread's indices

template <class T>
struct BlendColumns {
  static constexpr int kThreads = 256;
  ColumnsArgs args;
  int64_t bands;

  POINTOPS_DEVICE void run() const {
    const Slots& slots = args.slots;
    const int64_t band = thread_in_grid() / slots.queries, query = thread_in_grid() % slots.queries;
    if (band >= slots.count * bands) return;
    const int64_t b = band / bands, first = band % bands * kBand, channels = args.channels - first;
    const T* const from = static_cast<const T*>(args.from) + (b * args.channels + first) * slots.rows;
    T* const to = static_cast<T*>(args.to) + (b * args.channels + first) * slots.queries + query;
    T sums[kBand] = {};
#pragma unroll 1
    for (int64_t j = 0; j < slots.k; ++j) {
      const int64_t slot = (b * slots.queries + query) * slots.k + j, point = point_of(slots, slot);
      const T weight = weight_of<T>(args, slot);
#pragma unroll
      for (int c = 0; c < kBand; ++c) {
        if (point >= 0 && c < channels) sums[c] += weight * from[c * slots.rows + point];
      }
    }
#pragma unroll
    for (int c = 0; c < kBand; ++c) {
      if (c < channels) to[c * slots.queries] = sums[c];
    }
  }
};

// An item for each slot and channel, which adds one number.
template <class T>
struct ColumnShares {
  ColumnsArgs args;

  struct Row {
    int64_t target;
    T share;
  };
  POINTOPS_DEVICE Row prepare(int64_t item) const {
    const Slots& slots = args.slots;
    const int64_t per_cloud = slots.queries * slots.k, channel = item / per_cloud;  // through the batch
    const int64_t slot = channel / args.channels * per_cloud + item % per_cloud,
                  point = point_of(slots, slot);
    return {point < 0 ? -1 : channel * slots.rows + point,
            weight_of<T>(args, slot) * static_cast<const T*>(args.from)[item / slots.k]};
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t) const { return row.share; }
};

template <class T>
void blend(const Context& context, const ColumnsArgs& args) {
  const int64_t bands = divide_up(args.channels, kBand);
  launch_threads(context, args.slots.count * bands * args.slots.queries, BlendColumns<T>{args, bands});
}

template <class T>
void spread(const Context& context, const ColumnsArgs& args) {
  const int64_t numbers = args.slots.count * args.channels * args.slots.rows;
  T* const to = static_cast<T*>(args.to);
  fill_zeros(context, to, numbers);
  scatter_add(context, ColumnShares<T>{args}, args.slots.size() * args.channels, to, numbers, 1);
}

}  // namespace

void blend_columns(const Context& context, const ColumnsArgs& args) {
  (context.wide ? blend<double> : blend<float>)(context, args);
}

void spread_columns(const Context& context, const ColumnsArgs& args) {
  (context.wide ? spread<double> : spread<float>)(context, args);
}

}  // namespace pointops::cuda
