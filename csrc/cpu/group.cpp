#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

template <class T, class Dim>
void forward(const Context& context, const GroupArgs& args, Dim dim) {
  const Slots& slots = args.slots;
  const bool timed = slots.pairing.frames;
  const int64_t channels = args.channels, lead = dim + timed, width = lead + channels;
  expect_writes(args.out, slots.size() * width * sizeof(T));
  for_each_list(context, slots, cost::kGroupSlot(width), [&] {
    return [=](const List& list) POINTOPS_LAMBDA {
      T* __restrict out = static_cast<T*>(args.out) + list.slot * width;
      if (list.source < 0) return void(std::fill_n(out, slots.k * width, T(0)));
      const T* const center = static_cast<const T*>(args.centers) + list.center * dim;
      const T* const points = static_cast<const T*>(args.points) + list.source * slots.rows * dim;
      const T* const features = static_cast<const T*>(args.features) + list.source * slots.rows * channels;
      const T time = timed ? slots.pairing.time_offset(list.pair) : 0;
      for (int64_t j = 0; j < slots.k; ++j, out += width) {
        const int64_t index = slots.idx[list.slot + j];
        if (!present(index, slots.rows)) {
          std::fill_n(out, width, T(0));
          continue;
        }
        for (int64_t d = 0; d < dim; ++d) out[d] = points[index * dim + d] - center[d];
        if (timed) out[dim] = time;
        if (channels) copy_row(out + lead, features + index * channels, int64_t(channels * sizeof(T)));
      }
    };
  });
}

template <class T, class Dim>
void backward(const Context& context, const GroupBackwardArgs& args, Dim dim) {
  const Slots& slots = args.slots;
  const int64_t channels = args.channels, lead = dim + bool(slots.pairing.frames), width = lead + channels;
  const int64_t k = slots.k, rows = slots.rows;
  const T* const grad = static_cast<const T*>(args.grad);
  expect_writes(args.grad_points, slots.sources * rows * dim * sizeof(T));
  expect_writes(args.grad_features, slots.sources * rows * channels * sizeof(T));
  if (args.grad_points || args.grad_features) {
    const Readers readers(slots);
    for_each_share(context, slots, args.grad_features ? width : dim, [&](const Share share) {
      T* const to_points = share.clear<T>(args.grad_points, rows, dim);
      T* const to_features = share.clear<T>(args.grad_features, rows, channels);
      readers.for_each_list(share.source, [&](const List& list) POINTOPS_LAMBDA {
        for (int64_t slot = list.slot; slot < list.slot + k; ++slot) {
          const int64_t index = slots.idx[slot];
          if (!present(index, rows) || !share.owns(index)) continue;
          if (to_points) add_row(to_points + index * dim, grad + slot * width, dim);
          if (to_features) add_row(to_features + index * channels, grad + slot * width + lead, channels);
        }
      });
    });
  }
  if (!args.grad_centers) return;
  const int64_t taps = slots.pairing.taps, queries = slots.queries;
  parallel_for(context.threads, slots.count * queries, 1 + taps * k * cost::kCenterGradientSlot(dim),
               [&](int64_t begin, int64_t end) {
                 for (int64_t center = begin; center < end; ++center) {
                   T* __restrict out = static_cast<T*>(args.grad_centers) + center * dim;
                   std::fill_n(out, int64_t(dim), T(0));
                   const int64_t first_pair = center / queries * taps;
                   for (int64_t pair = first_pair; pair < first_pair + taps; ++pair) {
                     if (slots.pairing.source(pair) < 0) continue;
                     const int64_t first = (pair * queries + center % queries) * k;
                     for (int64_t slot = first; slot < first + k; ++slot) {
                       if (present(slots.idx[slot], rows)) add_row(out, grad + slot * width, dim, T(-1));
                     }
                   }
                 }
               });
}

// A centre moves with the point that it was picked from, and moves each of its offsets the other way.
template <class T, class Dim>
void backward_of_patches(const Context& context, const PatchifyBackwardArgs& args, Dim dim) {
  const Slots& slots = args.slots;
  const int64_t k = slots.k, rows = slots.rows;
  const T* const grad_centers = static_cast<const T*>(args.grad_centers);
  const T* const grad_offsets = static_cast<const T*>(args.grad_offsets);
  expect_writes(args.grad_points, slots.sources * rows * dim * sizeof(T));
  const Readers readers(slots);
  for_each_share(context, slots, dim, [&](const Share share) {
    T* const out = share.clear<T>(args.grad_points, rows, dim);
    readers.for_each_list(share.source, [&](const List& list) POINTOPS_LAMBDA {
      const int64_t* const idx = slots.idx + list.slot;
      const T* const offsets = grad_offsets + list.slot * dim;
      for (int64_t j = 0; j < k; ++j) {
        if (present(idx[j], rows) && share.owns(idx[j])) add_row(out + idx[j] * dim, offsets + j * dim, dim);
      }
      const int64_t pick = args.picks[list.center];
      if (!present(pick, rows) || !share.owns(pick)) return;
      for (int64_t d = 0; d < dim; ++d) {
        T sum = grad_centers ? grad_centers[list.center * dim + d] : 0;
        for (int64_t j = 0; j < k; ++j) {
          if (idx[j] >= 0) sum -= offsets[j * dim + d];
        }
        out[pick * dim + d] += sum;
      }
    });
  });
}

}  // namespace

void group(const Context& context, const GroupArgs& args) {
  check(args.slots.pairing);
  with_type_and_dim(context, args.dim,
                    [&](auto zero, auto dim) { forward<decltype(zero)>(context, args, dim); });
}

void group_backward(const Context& context, const GroupBackwardArgs& given) {
  check(given.slots.pairing);
  GroupBackwardArgs args = given;
  if (args.dim == 0 && args.channels == 3 && !args.slots.pairing.frames) {  // gathered points: the tuned path
    std::swap(args.dim, args.channels);
    std::swap(args.grad_points, args.grad_features);
  }
  with_type_and_dim(context, args.dim,
                    [&](auto zero, auto dim) { backward<decltype(zero)>(context, args, dim); });
}

void patchify_backward(const Context& context, const PatchifyBackwardArgs& args) {
  with_type_and_dim(context, args.dim,
                    [&](auto zero, auto dim) { backward_of_patches<decltype(zero)>(context, args, dim); });
}

}  // namespace pointops::cpu::POINTOPS_ISA
