#include "common/formulas.h"
#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// One query's neighbours, with weights that sum to one.
template <class T>
class Blend {
 public:
  struct Term {
    int64_t slot;
    int64_t index;
    T weight;
  };

  explicit Blend(const InterpolateArgs& args) : args_(args), terms_(args.slots.k) {}

  POINTOPS_INLINE void read(const List& list) {
    const Slots& slots = args_.slots;
    Term* term = terms_.get();
    const InverseDistance<T> rule = weighting(list);
    T total = 0;
    for (int64_t slot = list.slot; slot < list.slot + slots.k; ++slot) {
      if (!present(slots.idx[slot], slots.rows)) continue;
      *term = {slot, slots.idx[slot], rule.weight(dist2(slot))};
      total += term++->weight;
    }
    end_ = term;
    for (Term& each : *this) each.weight /= total;
    features_ = static_cast<const T*>(args_.features) + list.source * slots.rows * args_.channels;
  }
  POINTOPS_INLINE InverseDistance<T> weighting(const List& list) const {
    return {args_.slots.k > 0 ? dist2(list.slot) : T(0), T(args_.power), T(args_.eps)};
  }
  Term* begin() const { return terms_.get(); }
  Term* end() const { return end_; }
  T dist2(int64_t slot) const { return static_cast<const T*>(args_.dist2)[slot]; }
  const T* features(const Term& term) const { return features_ + term.index * args_.channels; }

 private:
  const InterpolateArgs args_;
  Buffer<Term> terms_;
  Term* end_;
  const T* features_;
};

template <class T>
void forward(const Context& context, const InterpolateArgs& args) {
  const int64_t channels = args.channels;
  expect_writes(args.out, args.slots.count * args.slots.queries * channels * sizeof(T));
  for_each_list(context, args.slots, cost::kInterpolateSlot(channels), [&] {
    return [&args, channels, blend = Blend<T>(args)](const List& list) mutable {
      blend.read(list);
      T* const out = static_cast<T*>(args.out) + list.center * channels;
      for_each_vector<T>(channels, [&](int64_t c, auto part) POINTOPS_LAMBDA {
        Vec<T> sum{};
        for (const auto& term : blend) sum += term.weight * part.load(blend.features(term) + c);
        __builtin_prefetch(out + c + cost::kPrefetchedValues, 1);
        part.store(out + c, sum);
      });
    };
  });
}

// Writes the gradient of one list's squared distances, given that of its result.
template <class T>
POINTOPS_INLINE void differentiate_weights(const InterpolateBackwardArgs& args, const List& list,
                                           const Blend<T>& blend) {
  const int64_t channels = args.forward.channels;
  const T* const grad = static_cast<const T*>(args.grad) + list.center * channels;
  T* const out = static_cast<T*>(args.grad_dist2);
  std::fill_n(out + list.slot, args.forward.slots.k, T(0));
  // Features are taken relative to the nearest neighbour's. Its weight can be all but one, and the
  // difference from the mean would otherwise drown in rounding.
  T mean = 0;
  for (const auto& term : blend) {
    const T *const own = blend.features(term), *const nearest = blend.features(*blend.begin());
    if (own == nearest) continue;
    out[term.slot] = sum_row<T>(channels, [&](int64_t c, auto part) POINTOPS_LAMBDA {
      return part.load(grad + c) * (part.load(own + c) - part.load(nearest + c));
    });
    mean += term.weight * out[term.slot];
  }
  const InverseDistance<T> rule = blend.weighting(list);
  for (const auto& term : blend) {
    out[term.slot] = rule.dist2_gradient(blend.dist2(term.slot), (out[term.slot] - mean) * term.weight);
  }
}

template <class T>
void backward(const Context& context, const InterpolateBackwardArgs& args) {
  const Slots& slots = args.forward.slots;
  const int64_t channels = args.forward.channels;
  const T* const grad = static_cast<const T*>(args.grad);
  // With a cloud for each thread, one pass over `grad` serves both gradients.
  const bool together = args.grad_features && args.grad_dist2 && slots.sources >= context.threads;
  if (args.grad_features) {
    expect_writes(args.grad_features, slots.sources * slots.rows * channels * sizeof(T));
    const Readers readers(slots);
    for_each_share(context, slots, channels, [&](const Share share) {
      T* const out = share.clear<T>(args.grad_features, slots.rows, channels);
      Blend<T> blend(args.forward);
      readers.for_each_list(share.source, [&](const List& list) POINTOPS_LAMBDA {
        blend.read(list);
        const T* const ahead = grad + list.center * channels + std::max(channels, cost::kPrefetchedValues);
        for (int64_t c = 0; c < channels; c += kLanes<T>) __builtin_prefetch(ahead + c);
        for (const auto& term : blend) {
          if (!share.owns(term.index)) continue;
          add_row(out + term.index * channels, grad + list.center * channels, channels, term.weight);
        }
        if (together) differentiate_weights(args, list, blend);
      });
    });
  }
  if (!args.grad_dist2 || together) return;
  for_each_list(context, slots, cost::kDistanceGradientSlot(channels), [&] {
    return [&, blend = Blend<T>(args.forward)](const List& list) mutable {
      blend.read(list);
      differentiate_weights(args, list, blend);
    };
  });
}

}  // namespace

void interpolate(const Context& context, const InterpolateArgs& args) {
  context.wide ? forward<double>(context, args) : forward<float>(context, args);
}

void interpolate_backward(const Context& context, const InterpolateBackwardArgs& args) {
  context.wide ? backward<double>(context, args) : backward<float>(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
