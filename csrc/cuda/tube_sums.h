// Tube aggregation by sum or mean. Both are linear in the weight, so a slot costs three multiply-adds a
// channel: the weight is applied once, to the sum of offset times feature, which is also its gradient.
#pragma once

#include "cuda/clouds.h"
#include "cuda/slots.h"

namespace pointops::cuda {

// The row of the result that pools a list.
POINTOPS_DEVICE int64_t pooled_row(const Slots& slots, const List& list) {
  return list.center(slots) * slots.pairing.taps + list.pair % slots.pairing.taps;
}

template <class T>
POINTOPS_DEVICE Point<T> offset_of(const TubeAggregateArgs& args, int64_t row, int64_t anchor) {
  const auto point = Point<T>::load(static_cast<const T*>(args.points), row);
  const auto center = Point<T>::load(static_cast<const T*>(args.anchors), anchor);
  return {{point.axis[0] - center.axis[0], point.axis[1] - center.axis[1], point.axis[2] - center.axis[2]}};
}

// Consecutive channels, read and written as one word.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
  T at[kSize];

  POINTOPS_DEVICE void add_to(Pack* target) const {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
    if constexpr (kSize == 4) {
      atomicAdd(reinterpret_cast<float4*>(target), make_float4(at[0], at[1], at[2], at[3]));
    } else
#endif
    {
#pragma unroll
      for (int v = 0; v < kSize; ++v) atomicAdd(&target->at[v], at[v]);
    }
  }
};

// A block takes a run of lists and a tile of the channels. It stages the run's slots, a thread for each. Then
// a thread keeps to one pack of channels, and the groups of threads that span the tile share out the lists.
struct SumLayout {
  static constexpr int kThreads = 256;
  static constexpr int kMostSlots = 512;
  static constexpr int kMostLists = 64;
  static constexpr int kWidestTile = 64;
  int64_t lists, width, tiles;  // `width` and `tile` count packs
  int tile, run;

  SumLayout(const TubeAggregateArgs& args, int pack)
      : lists(args.slots.pairs() * args.slots.queries),
        width(args.channels / pack),
        tiles(divide_up(width, kWidestTile)),
        tile(divide_up(width, tiles)) {
    const int64_t longest = smaller<int64_t>(kMostSlots / args.slots.k, kMostLists);
    run = smaller(longest, larger<int64_t>(kThreads / tile, lists * tiles / cost::kTubeBlocks));
  }
  int64_t runs() const { return divide_up(lists, run); }

  static bool serves(const TubeAggregateArgs& args) {
    return args.pool != Pool::kMax && args.channels > 0 && args.slots.k > 0 && args.slots.k <= kMostSlots;
  }
};

template <class T, int kPack, bool kBackward>
struct SumTubes {
  static constexpr int kThreads = SumLayout::kThreads;
  using Channels = Pack<T, kPack>;
  TubeAggregateArgs args;
  SumLayout layout;
  const Channels* grad = nullptr;
  T* weight_sums = nullptr;           // (runs, channels, 3)
  Channels* grad_features = nullptr;  // added to with atomics, unless null
  int* counts = nullptr;              // for each element of the result, unless null

  struct alignas(16) Offset {
    Point<T> point;
    int count;  // of the slots that it sums
  };
  struct Stage {
    Offset offsets[SumLayout::kMostSlots];
    Offset totals[SumLayout::kMostLists];  // unless features scale the offsets, all channels share their sum
    int64_t sources[SumLayout::kMostSlots];  // the first pack of a slot's features, or negative
    int64_t results[SumLayout::kMostLists];  // the first pack of a list's result
    T slopes[kBackward ? kPack * 3 : 1][kThreads];
  };

  POINTOPS_DEVICE void run() const {
    Stage& stage = shared<Stage>();
    const int64_t number = block_in_grid() / layout.tiles, first = number * layout.run;
    const int lists = smaller<int64_t>(layout.lists - first, layout.run), k = args.slots.k;
    for (int i = thread_in_block(); i < lists * k; i += kThreads) {
      const List list(args.slots, first + i / k);
      const int64_t row = list.row(args.slots, i % k);
      stage.sources[i] = row * layout.width;
      if (row >= 0) stage.offsets[i].point = offset_of<T>(args, row, list.center(args.slots));
      if (i % k == 0) stage.results[i / k] = pooled_row(args.slots, list) * layout.width;
    }
    sync_block();
    if (!scales()) {
      if (thread_in_block() < lists) stage.totals[thread_in_block()] = total(thread_in_block());
      sync_block();
    }

    const int group = thread_in_block() / layout.tile, groups = kThreads / layout.tile;
    const int64_t column = block_in_grid() % layout.tiles * layout.tile + thread_in_block() % layout.tile;
    Point<T> weight[kPack], slopes[kPack] = {};
    if (group < groups && column < layout.width) {
#pragma unroll
      for (int v = 0; v < kPack; ++v) {
        weight[v] = Point<T>::load(static_cast<const T*>(args.weight), column * kPack + v);
      }
      for (int list = group; list < lists; list += groups) pool(list, column, weight, slopes);
    }
    if constexpr (kBackward) {
#pragma unroll
      for (int i = 0; i < kPack * 3; ++i) stage.slopes[i][thread_in_block()] = slopes[i / 3].axis[i % 3];
      sync_block();
      if (group >= groups || column >= layout.width) return;
      for (int i = group; i < kPack * 3; i += groups) {
        T sum = 0;
        for (int other = 0; other < groups; ++other) {
          sum += stage.slopes[i][other * layout.tile + thread_in_block() % layout.tile];
        }
        weight_sums[(number * layout.width + column) * kPack * 3 + i] = sum;
      }
    }
  }

  POINTOPS_DEVICE bool scales() const { return args.multiply && args.features; }

  POINTOPS_DEVICE Offset total(int list) const {
    const Stage& stage = shared<Stage>();
    Offset sum{};
    for (int k = args.slots.k, i = list * k; i < (list + 1) * k; ++i) {
      if (stage.sources[i] < 0) continue;
      ++sum.count;
#pragma unroll
      for (int d = 0; d < 3; ++d) sum.point.axis[d] += stage.offsets[i].point.axis[d];
    }
    return sum;
  }

  static POINTOPS_DEVICE T dot(const Point<T>& a, const Point<T>& b) {
    return fma(a.axis[0], b.axis[0], fma(a.axis[1], b.axis[1], a.axis[2] * b.axis[2]));
  }

  POINTOPS_DEVICE void pool(int list, int64_t column, const Point<T> (&weight)[kPack],
                            Point<T> (&slopes)[kPack]) const {
    const Stage& stage = shared<Stage>();
    const int k = args.slots.k;
    const Offset* offsets = stage.offsets + list * k;
    const int64_t *sources = stage.sources + list * k, at = stage.results[list] + column;
    const auto* features = static_cast<const Channels*>(args.features);
    Point<T> moments[kPack] = {};
    Channels sums{};
    int count = 0;
    if (scales()) {
#pragma unroll 3
      for (int j = 0; j < k; ++j) {
        if (sources[j] < 0) continue;
        const Channels feature = features[sources[j] + column];
        ++count;
#pragma unroll
        for (int i = 0; i < kPack * 3; ++i) {
          T& moment = moments[i / 3].axis[i % 3];
          moment = fma(offsets[j].point.axis[i % 3], feature.at[i / 3], moment);
        }
      }
    } else {
      count = stage.totals[list].count;
#pragma unroll
      for (int v = 0; v < kPack; ++v) moments[v] = stage.totals[list].point;
      for (int j = 0; !kBackward && features && j < k; ++j) {
        if (sources[j] < 0) continue;
        const Channels feature = features[sources[j] + column];
#pragma unroll
        for (int v = 0; v < kPack; ++v) sums.at[v] += feature.at[v];
      }
    }
    const T share = args.pool == Pool::kMean && count > 0 ? T(1) / count : T(1);

    if constexpr (!kBackward) {
#pragma unroll
      for (int v = 0; v < kPack; ++v)
        sums.at[v] = count ? (dot(weight[v], moments[v]) + sums.at[v]) * share : 0;
      static_cast<Channels*>(args.out)[at] = sums;
    } else {
      for (int v = 0; counts && v < kPack; ++v) counts[at * kPack + v] = count;
      if (count == 0) return;
      Channels upstream = grad[at];
#pragma unroll
      for (int v = 0; v < kPack; ++v) {
        upstream.at[v] *= share;
#pragma unroll
        for (int d = 0; d < 3; ++d) slopes[v].axis[d] += upstream.at[v] * moments[v].axis[d];
      }
      for (int j = 0; grad_features && j < k; ++j) {
        if (sources[j] < 0) continue;
        Channels pull = upstream;
#pragma unroll
        for (int v = 0; v < kPack; ++v) pull.at[v] *= scales() ? dot(weight[v], offsets[j].point) : T(1);
        pull.add_to(grad_features + sources[j] + column);
      }
    }
  }
};

}  // namespace pointops::cuda
