// Pools mapped offsets and features over each ball of a tube, without storing a value per slot.
// The kernels here take any pooling and any k. Those of tube_sums.h take over where they can.
#include "cuda/clouds.h"
#include "cuda/ops.h"
#include "cuda/scatter.h"
#include "cuda/slots.h"
#include "cuda/tube_sums.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

constexpr int kPoolThreads = 128;
constexpr int kAnchorsPerWarp = 8;

// A warp takes a run of anchors in one pair, with a lane for each of 32 channels.
POINTOPS_INLINE int64_t runs_per_pair(const Slots& slots) {
  return divide_up(slots.queries, kAnchorsPerWarp);
}
POINTOPS_INLINE int64_t run_count(const Slots& slots) { return slots.pairs() * runs_per_pair(slots); }
POINTOPS_INLINE int64_t warp_count(const TubeAggregateArgs& args) {
  return run_count(args.slots) * divide_up(args.channels, kWarp);
}

// One channel of the op. Its value at a slot is mapped(offset) combined with feature(row).
template <class T>
struct Channel {
  const TubeAggregateArgs& args;
  const T* features;  // this channel of the first row, or null
  Point<T> weight;

  POINTOPS_DEVICE Channel(const TubeAggregateArgs& args, int64_t c)
      : args(args),
        features(args.features ? static_cast<const T*>(args.features) + c : nullptr),
        weight(Point<T>::load(static_cast<const T*>(args.weight), c)) {}
  POINTOPS_DEVICE T mapped(const Point<T>& offset) const {
    return weight.axis[0] * offset.axis[0] + weight.axis[1] * offset.axis[1] +
           weight.axis[2] * offset.axis[2];
  }
  // Without features, the number that leaves the mapped offset as it is.
  POINTOPS_DEVICE T feature(int64_t row) const {
    return features ? features[row * args.channels] : T(args.multiply);
  }
  POINTOPS_DEVICE T value(const Point<T>& offset, T feature) const {
    return args.multiply ? mapped(offset) * feature : mapped(offset) + feature;
  }
  POINTOPS_DEVICE T slope_by_mapped(T feature) const { return args.multiply ? feature : T(1); }
  POINTOPS_DEVICE T slope_by_feature(const Point<T>& offset) const {
    return args.multiply ? mapped(offset) : T(1);
  }
};

// One channel of one list, pooled.
template <class T>
struct Pooled {
  T value = 0;
  Point<T> slope{};  // of the value, by the weight
  int count = 0;     // of the slots that are not missing
  int winner = -1;   // the first slot that attains the maximum

  POINTOPS_DEVICE void add(const Channel<T>& channel, int j, const Point<T>& offset, T feature) {
    const T next = channel.value(offset, feature);
    const bool maximum = channel.args.pool == Pool::kMax;
    ++count;
    if (maximum) {
      if (count > 1 && (next <= value || value != value)) return;  // a NaN wins, as in torch
      winner = j;
    }
    value = maximum ? next : value + next;
#pragma unroll
    for (int d = 0; d < 3; ++d) {
      slope.axis[d] = (maximum ? T(0) : slope.axis[d]) + channel.slope_by_mapped(feature) * offset.axis[d];
    }
  }
};

// The real slots among 32 of a list, in order. The lanes look them up together, then each reads them all.
template <class T>
struct Hits {
  struct alignas(16) Hit {
    Point<T> offset;
    int j;
  };
  Hit hits[kPoolThreads / kWarp][kWarp];
  int64_t rows[kPoolThreads / kWarp][kWarp];
};

template <class T>
POINTOPS_DEVICE Pooled<T> pool(const Channel<T>& channel, const List& list, int64_t anchor) {
  const Slots& slots = channel.args.slots;
  auto& hits = shared<Hits<T>>().hits[warp_in_block()];
  auto& rows = shared<Hits<T>>().rows[warp_in_block()];
  Pooled<T> pooled;
  for (int64_t first = 0; first < slots.k; first += kWarp) {
    const int64_t j = first + lane(), row = j < slots.k ? list.row(slots, j) : -1;
    const unsigned real = ballot(row >= 0);
    if (row >= 0) {
      hits[count_lanes_before(real)] = {offset_of<T>(channel.args, row, anchor), static_cast<int>(j)};
      rows[count_lanes_before(real)] = row;
    }
    sync_warp();
#pragma unroll 4
    for (int i = 0; i < count_lanes(real); ++i) {
      pooled.add(channel, hits[i].j, hits[i].offset, channel.feature(rows[i]));
    }
    sync_warp();
  }
  return pooled;
}

// This warp's share of the work.
struct Share {
  int64_t run;
  int64_t c;  // past the last channel in spare lanes

  POINTOPS_DEVICE explicit Share(const TubeAggregateArgs& args) {
    const int64_t groups = divide_up(args.channels, kWarp);
    run = warp_in_grid() / groups;
    c = warp_in_grid() % groups * kWarp + lane();
  }

  // Calls `use(element of the result, pooled)` for each anchor of the run.
  template <class T, class Use>
  POINTOPS_DEVICE void pool_each(const TubeAggregateArgs& args, Use use) const {
    const Slots& slots = args.slots;
    const Channel<T> channel(args, smaller(c, args.channels - 1));
    List list(slots, run / runs_per_pair(slots), run % runs_per_pair(slots) * kAnchorsPerWarp);
    const int64_t anchor = list.center(slots), row = pooled_row(slots, list);
    const int anchors = smaller<int64_t>(slots.queries - list.query, kAnchorsPerWarp);
    for (int i = 0; i < anchors; ++i, list.advance(slots)) {
      const Pooled<T> pooled = pool(channel, list, anchor + i);
      if (c < args.channels) use((row + i * slots.pairing.taps) * args.channels + c, pooled);
    }
  }
};

template <class T>
POINTOPS_DEVICE T averaged(const TubeAggregateArgs& args, T sum, int count) {
  return args.pool == Pool::kMean && count > 0 ? sum / count : sum;
}

template <class T>
struct PoolTubes {
  static constexpr int kThreads = kPoolThreads;
  TubeAggregateArgs args;

  POINTOPS_DEVICE void run() const {
    if (warp_in_grid() >= warp_count(args)) return;
    Share(args).pool_each<T>(args, [&](int64_t at, const Pooled<T>& pooled) {
      static_cast<T*>(args.out)[at] = averaged(args, pooled.value, pooled.count);
    });
  }
};

// The gradient of the result, as it reaches the value of each slot.
template <class T>
struct Upstream {
  TubeAggregateArgs args;
  const T* grad;
  int* notes;  // for each element of the result, the winner of a maximum or the count of a mean

  struct Row {
    int64_t target;
    int64_t first;  // element of the result
    Point<T> offset;
    int j;
  };
  POINTOPS_DEVICE Row prepare(int64_t i) const {
    const Slot slot(args.slots, i);
    if (slot.row < 0) return {-1, 0, {}, 0};
    return {slot.row, pooled_row(args.slots, slot.list) * args.channels,
            offset_of<T>(args, slot.row, slot.list.center(args.slots)), static_cast<int>(slot.j)};
  }
  POINTOPS_DEVICE T times(const Row& row, int64_t c, T slope) const {
    const int64_t at = row.first + c;
    const int note = notes ? notes[at] : 0;
    return args.pool == Pool::kMax && note != row.j ? T(0) : averaged(args, grad[at], note) * slope;
  }
  // The gradient of a feature.
  POINTOPS_DEVICE T value(const Row& row, int64_t c) const {
    return times(row, c, Channel<T>(args, c).slope_by_feature(row.offset));
  }
};

// Pools again, to fill in the notes and to sum the weight's gradient over each run.
template <class T>
struct WeightGradientsOfRuns {
  static constexpr int kThreads = kPoolThreads;
  Upstream<T> upstream;
  T* sums;  // (runs, channels, 3)

  POINTOPS_DEVICE void run() const {
    const TubeAggregateArgs& args = upstream.args;
    if (warp_in_grid() >= warp_count(args)) return;
    const Share share(args);
    T sum[3] = {};
    share.pool_each<T>(args, [&](int64_t at, const Pooled<T>& pooled) {
      if (upstream.notes) upstream.notes[at] = args.pool == Pool::kMax ? pooled.winner : pooled.count;
      if (pooled.count == 0) return;
      const T grad = averaged(args, upstream.grad[at], pooled.count);
#pragma unroll
      for (int d = 0; d < 3; ++d) sum[d] += grad * pooled.slope.axis[d];
    });
    if (share.c >= args.channels) return;
#pragma unroll
    for (int d = 0; d < 3; ++d) sums[(share.run * args.channels + share.c) * 3 + d] = sum[d];
  }
};

// A block per column, in a fixed order.
template <class T>
struct SumColumns {
  static constexpr int kThreads = 256;
  const T* matrix;
  int64_t rows;
  int64_t width;
  T* out;

  POINTOPS_DEVICE void run() const {
    T sum = 0;
    for (int64_t i = thread_in_block(); i < rows; i += kThreads) sum += matrix[i * width + block_in_grid()];
    sum = block_sum<kThreads>(sum);
    if (thread_in_block() == 0) out[block_in_grid()] = sum;
  }
};

template <class T>
struct OffsetGradients {
  Upstream<T> upstream;
  T* out;

  POINTOPS_DEVICE typename Upstream<T>::Row prepare(int64_t slot) const { return upstream.prepare(slot); }
  POINTOPS_DEVICE void apply(const typename Upstream<T>::Row& row, int64_t slot, int64_t axis) const {
    const TubeAggregateArgs& args = upstream.args;
    T sum = 0;
#pragma unroll 1
    for (int64_t c = 0; c < args.channels && row.target >= 0; ++c) {
      const Channel<T> channel(args, c);
      const T weight = static_cast<const T*>(args.weight)[c * 3 + axis];
      sum += upstream.times(row, c, channel.slope_by_mapped(channel.feature(row.target)) * weight);
    }
    out[slot * 3 + axis] = sum;
  }
};

// Calls f(pack), with the most channels that these arrays can be accessed by at a time.
template <class T, class F, class... Array>
void with_pack(const TubeAggregateArgs& args, F f, Array*... arrays) {
  if constexpr (sizeof(T) == 4) {
    const bool aligned = (reinterpret_cast<uintptr_t>(arrays) | ...) % sizeof(Pack<T, 4>) == 0;
    if (aligned && args.channels % 4 == 0) return f(std::integral_constant<int, 4>());
  }
  f(std::integral_constant<int, 1>());
}

template <class T>
void run_aggregate(const Context& context, const TubeAggregateArgs& args) {
  if (!SumLayout::serves(args)) return launch_warps(context, warp_count(args), PoolTubes<T>{args});
  const auto sum = [&](auto pack) {
    const SumLayout layout(args, pack);
    launch_blocks(context, layout.runs() * layout.tiles, SumTubes<T, pack, false>{args, layout});
  };
  with_pack<T>(args, sum, args.features, args.out);
}

template <class T>
void run_backward(const Context& context, const TubeAggregateBackwardArgs& args) {
  const TubeAggregateArgs& forward = args.forward;
  const Slots& slots = forward.slots;
  const bool by_sums = SumLayout::serves(forward), fused = by_sums && !context.deterministic;
  const bool takes_notes = forward.pool != Pool::kSum && (!fused || args.grad_offsets);
  Upstream<T> upstream{forward, static_cast<const T*>(args.grad), nullptr};
  // `sum_runs(sums)` gives the weight's gradient from each run.
  const auto differentiate = [&](int64_t runs, auto sum_runs) {
    const int64_t width = forward.channels * 3, results = slots.pairs() * slots.queries * forward.channels;
    const auto [sums, notes] = scratch<T, int>(context, runs * width, takes_notes ? results : 0);
    if (takes_notes) upstream.notes = notes;
    sum_runs(sums);
    launch_blocks(context, width, SumColumns<T>{sums, runs, width, static_cast<T*>(args.grad_weight)});
  };
  const auto by_packs = [&](auto pack) {
    using Kernel = SumTubes<T, pack, true>;
    using Channels = typename Kernel::Channels;
    const SumLayout layout(forward, pack);
    auto* const features = static_cast<Channels*>(fused ? args.grad_features : nullptr);
    if (features) fill_zeros(context, features, slots.sources * slots.rows * layout.width);
    differentiate(layout.runs(), [&](T* sums) {
      launch_blocks(
          context, layout.runs() * layout.tiles,
          Kernel{forward, layout, static_cast<const Channels*>(args.grad), sums, features, upstream.notes});
    });
  };
  if (by_sums) {
    with_pack<T>(forward, by_packs, forward.features, args.grad, args.grad_features);
  } else {
    differentiate(run_count(slots), [&](T* sums) {
      launch_warps(context, warp_count(forward), WeightGradientsOfRuns<T>{upstream, sums});
    });
  }
  if (!fused) scatter_slots<T>(context, slots, upstream, args.grad_features, forward.channels);
  if (args.grad_offsets) {
    for_each_element(context, slots.size(), 3,
                     OffsetGradients<T>{upstream, static_cast<T*>(args.grad_offsets)});
  }
}

}  // namespace

void tube_aggregate(const Context& context, const TubeAggregateArgs& args) {
  validate(context, args.slots.pairing);
  (context.wide ? run_aggregate<double> : run_aggregate<float>)(context, args);
}

void tube_aggregate_backward(const Context& context, const TubeAggregateBackwardArgs& args) {
  validate(context, args.forward.slots.pairing);
  (context.wide ? run_backward<double> : run_backward<float>)(context, args);
}

}  // namespace pointops::cuda
