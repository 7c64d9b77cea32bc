#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// The weights axis by axis, each padded with zeros to whole vectors.
template <class T>
struct Weights {
  int64_t stride;
  Buffer<T> data;

  explicit Weights(const TubeAggregateArgs& args)
      : stride((args.channels / kLanes<T> + 1) * kLanes<T>), data(3 * stride) {
    std::fill_n(data.get(), 3 * stride, T(0));
    for (int64_t i = 0; i < 3 * args.channels; ++i) {
      data[i % 3 * stride + i / 3] = static_cast<const T*>(args.weight)[i];
    }
  }
};

// One anchor's neighbours in one frame. Repeats of the first are folded into it.
template <class T>
class Ball {
  using V = Vec<T>;

 public:
  struct Hit {
    T offset[3];
    T share;  // its part in a sum or mean
    int64_t slot;
    int64_t row;  // where its features begin, within the frame's
  };
  // A vector of channels.
  struct Channels {
    V weight[3];
    const T* features;  // null if there are none
  };

  // Without features, a sum of mapped offsets is the map of their sum: one hit, unless each is needed.
  Ball(const TubeAggregateArgs& args, const Weights<T>& weights, bool need_each)
      : args_(args),
        weights_(weights),
        hits_(args.slots.k),
        linear_(!need_each && !args.features && args.pool != Pool::kMax) {}

  POINTOPS_INLINE void read(const List& list) {
    const Slots& slots = args_.slots;
    result_row = (list.center * slots.pairing.taps + list.tap) * args_.channels;
    Hit* hit = end_ = hits_.get();
    if (list.source < 0) return;
    const T* const anchor = static_cast<const T*>(args_.anchors) + list.center * 3;
    const T* const points = static_cast<const T*>(args_.points) + list.source * slots.rows * 3;
    int64_t first = -1, count = 0;
    if (linear_) {
      T sum[3] = {};
      for (int64_t slot = list.slot; slot < list.slot + slots.k; ++slot) {
        if (!present(slots.idx[slot], slots.rows)) continue;
        unrolled<3>([&](int d) POINTOPS_LAMBDA { sum[d] += points[slots.idx[slot] * 3 + d] - anchor[d]; });
        ++count;
      }
      if (count) *end_++ = {{sum[0], sum[1], sum[2]}, args_.pool == Pool::kMean ? T(1) / count : T(1), 0, 0};
      return;
    }
    for (int64_t slot = list.slot; slot < list.slot + slots.k; ++slot) {
      const int64_t index = slots.idx[slot];
      if (!present(index, slots.rows)) continue;
      const T* const p = points + index * 3;
      *hit = {{p[0] - anchor[0], p[1] - anchor[1], p[2] - anchor[2]}, 1, slot, index * args_.channels};
      hit += index != first;
      if (count++ == 0) first = index;
    }
    end_ = hit;
    if (empty()) return;
    begin()->share += count - (end() - begin());
    if (args_.pool == Pool::kMean) {
      for (Hit& each : *this) each.share /= count;
    }
    features_ = static_cast<const T*>(args_.features);
    if (features_) features_ += list.source * slots.rows * args_.channels;
  }
  Hit* begin() const { return hits_.get(); }
  Hit* end() const { return end_; }
  bool empty() const { return begin() == end(); }

  POINTOPS_INLINE Channels channels(int64_t c) const {
    const T* const w = &weights_.data[c];
    return {{load(w), load(w + weights_.stride), load(w + 2 * weights_.stride)},
            features_ ? features_ + c : nullptr};
  }
  static POINTOPS_INLINE V mapped(const Channels& at, const Hit& hit) {
    return at.weight[0] * hit.offset[0] + at.weight[1] * hit.offset[1] + at.weight[2] * hit.offset[2];
  }
  template <class Part>
  POINTOPS_INLINE V value(const Channels& at, const Hit& hit, Part part) const {
    if (!at.features) return mapped(at, hit);
    const V features = part.load(at.features + hit.row);
    return args_.multiply ? mapped(at, hit) * features : mapped(at, hit) + features;
  }
  // The largest value, or NaN if there is one, and the number of the first hit that has it.
  template <class Part>
  POINTOPS_INLINE V maximum(const Channels& at, Part part, Vec<Int<T>>& winner) const {
    V best = value(at, *begin(), part);
    winner = Vec<Int<T>>{};
    for (const Hit* hit = begin() + 1; hit < end(); ++hit) {
      const V v = value(at, *hit, part);
      winner = v > best ? splat<Int<T>>(hit - begin()) : winner;
      best = v == v ? max(v, best) : v;
    }
    return best;
  }

  int64_t result_row;

 private:
  const TubeAggregateArgs args_;
  const Weights<T>& weights_;
  Buffer<Hit> hits_;
  bool linear_;
  Hit* end_;
  const T* features_ = nullptr;
};

template <class T>
void forward(const Context& context, const TubeAggregateArgs& args) {
  const Weights<T> weights(args);
  expect_writes(args.out, args.slots.pairs() * args.slots.queries * args.channels * sizeof(T));
  for_each_list(context, args.slots, cost::kTubeSlot(args.channels), [&] {
    return [args, ball = Ball<T>(args, weights, false)](const List& list) mutable {
      ball.read(list);
      T* const out = static_cast<T*>(args.out) + ball.result_row;
      if (ball.empty()) return void(std::fill_n(out, args.channels, T(0)));
      for_each_vector<T>(args.channels, [&](int64_t c, auto part) POINTOPS_LAMBDA {
        const auto at = ball.channels(c);
        Vec<Int<T>> winner;
        if (args.pool == Pool::kMax) return part.store(out + c, ball.maximum(at, part, winner));
        Vec<T> sum{};
        for (const auto& hit : ball) sum += hit.share * ball.value(at, hit, part);
        part.store(out + c, sum);
      });
    };
  });
}

// Adds one ball's gradients. `to_mapped`, if set, receives the gradient of each hit's mapped offset.
template <class T>
POINTOPS_INLINE void add_gradients(const TubeAggregateArgs& args, const Ball<T>& ball, const T* grad,
                                   int64_t stride, T* to_weight, T* to_features, T* to_mapped) {
  using V = Vec<T>;
  const bool by_max = args.pool == Pool::kMax, multiply = args.multiply && args.features;
  for_each_vector<T>(args.channels, [&](int64_t c, auto part) POINTOPS_LAMBDA {
    const auto at = ball.channels(c);
    const V pooled = part.load(grad + ball.result_row + c);
    Vec<Int<T>> winner{};
    if (by_max) ball.maximum(at, part, winner);
    V sums[3] = {};
    Int<T> number = 0;
    for (const auto& hit : ball) {
      const V own = by_max ? (winner == number ? pooled : V{}) : pooled * hit.share;
      const V of_mapped = multiply ? own * part.load(at.features + hit.row) : own;
      unrolled<3>([&](int d) POINTOPS_LAMBDA { sums[d] += of_mapped * hit.offset[d]; });
      if (to_features) {
        T* const to = to_features + hit.row + c;
        part.store(to, part.load(to) + (multiply ? own * ball.mapped(at, hit) : own));
      }
      if (to_mapped) store(to_mapped + number * stride + c, of_mapped);
      ++number;
    }
    for (int d = 0; d < 3; ++d) store(to_weight + d * stride + c, load(to_weight + d * stride + c) + sums[d]);
  });
}

template <class T>
void backward(const Context& context, const TubeAggregateBackwardArgs& args) {
  const TubeAggregateArgs& forward = args.forward;
  const Slots& slots = forward.slots;
  const Weights<T> weights(forward);
  const int64_t channels = forward.channels, stride = weights.stride;
  T* const grad_offsets = static_cast<T*>(args.grad_offsets);
  if (grad_offsets) std::fill_n(grad_offsets, slots.size() * 3, T(0));
  expect_writes(args.grad_features, slots.sources * slots.rows * channels * sizeof(T));
  // A task takes whole frames, each with its own sum for the weights. Those are added in order at the end.
  const Buffer<T> sums(slots.sources * 3 * stride);
  std::fill_n(sums.get(), slots.sources * 3 * stride, T(0));
  const double cycles =
      1 + slots.size() * cost::kTubeGradientSlot(channels) / std::max<int64_t>(slots.sources, 1);
  const Readers readers(slots);
  parallel_for(context.threads, slots.sources, cycles, [&](int64_t begin, int64_t end) {
    Ball<T> ball(forward, weights, grad_offsets != nullptr);
    const Buffer<T> of_mapped = grad_offsets ? Buffer<T>(slots.k * stride) : Buffer<T>();
    for (int64_t source = begin; source < end; ++source) {
      const Share share{source, 0, slots.rows};
      T* const to_features = share.clear<T>(args.grad_features, slots.rows, channels);
      readers.for_each_list(source, [&](const List& list) POINTOPS_LAMBDA {
        ball.read(list);
        if (ball.empty()) return;
        add_gradients(forward, ball, static_cast<const T*>(args.grad), stride, &sums[source * 3 * stride],
                      to_features, of_mapped.get());
        for (int64_t i = 0; grad_offsets && i < 3 * (ball.end() - ball.begin()); ++i) {
          const T *const row = &of_mapped[i / 3 * stride], *const weight = &weights.data[i % 3 * stride];
          grad_offsets[ball.begin()[i / 3].slot * 3 + i % 3] = sum_row<T>(
              channels, [&](int64_t c, auto part) { return part.load(row + c) * part.load(weight + c); });
        }
      });
    }
  });
  for (int64_t source = 1; source < slots.sources; ++source)
    add_row(&sums[0], &sums[source * 3 * stride], 3 * stride);
  for (int64_t i = 0; i < 3 * channels; ++i) {
    static_cast<T*>(args.grad_weight)[i] = slots.sources ? sums[i % 3 * stride + i / 3] : 0;
  }
}

}  // namespace

void tube_aggregate(const Context& context, const TubeAggregateArgs& args) {
  check(args.slots.pairing);
  context.wide ? forward<double>(context, args) : forward<float>(context, args);
}

void tube_aggregate_backward(const Context& context, const TubeAggregateBackwardArgs& args) {
  check(args.forward.slots.pairing);
  context.wide ? backward<double>(context, args) : backward<float>(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
