// The gradients of a search's squared distances.
#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Adds the gradient, at `own`, of its squared distance to `other`.
template <class T, class Dim>
POINTOPS_INLINE void add_pull(T* __restrict to, const T* own, const T* other, Dim dim, T grad) {
  for (int64_t d = 0; d < dim; ++d) to[d] += 2 * grad * (own[d] - other[d]);
}

template <class T, class Dim>
void backward(const Context& context, const SearchBackwardArgs& args, Dim dim) {
  const Slots& slots = args.slots;
  const int64_t k = slots.k, rows = slots.rows;
  const T* const grad = static_cast<const T*>(args.grad);
  // Calls f(index, point, query, grad) for each of the list's neighbours.
  const auto for_each_neighbor = [&](const List& list, auto f) POINTOPS_LAMBDA {
    const T* const query = static_cast<const T*>(args.query) + list.center * dim;
    const T* const points = static_cast<const T*>(args.points) + list.source * rows * dim;
    for (int64_t slot = list.slot; slot < list.slot + k; ++slot) {
      const int64_t index = slots.idx[slot];
      if (present(index, rows)) f(index, points + index * dim, query, grad[slot]);
    }
  };
  if (args.grad_points) {
    expect_writes(args.grad_points, slots.sources * rows * dim * sizeof(T));
    const Readers readers(slots);
    for_each_share(context, slots, dim, [&](const Share share) {
      T* const out = share.clear<T>(args.grad_points, rows, dim);
      readers.for_each_list(share.source, [&](const List& list) POINTOPS_LAMBDA {
        for_each_neighbor(list,
                          [&](int64_t index, const T* point, const T* query, T of_slot) POINTOPS_LAMBDA {
                            if (share.owns(index)) add_pull(out + index * dim, point, query, dim, of_slot);
                          });
      });
    });
  }
  if (!args.grad_query) return;
  for_each_list(context, slots, cost::kCenterGradientSlot(dim), [&] {
    return [&](const List& list) POINTOPS_LAMBDA {
      T* const out = static_cast<T*>(args.grad_query) + list.center * dim;
      std::fill_n(out, int64_t(dim), T(0));
      for_each_neighbor(list, [&](int64_t, const T* point, const T* query, T of_slot)
                                  POINTOPS_LAMBDA { add_pull(out, query, point, dim, of_slot); });
    };
  });
}

}  // namespace

void search_backward(const Context& context, const SearchBackwardArgs& args) {
  with_type_and_dim(context, args.dim,
                    [&](auto zero, auto dim) { backward<decltype(zero)>(context, args, dim); });
}

}  // namespace pointops::cpu::POINTOPS_ISA
