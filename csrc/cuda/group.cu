// Neighbourhoods as offsets and features, and their gradients.
#include "cuda/ops.h"
#include "cuda/scatter.h"
#include "cuda/slots.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

template <class Args>
POINTOPS_INLINE int64_t first_feature(const Args& args) {
  return args.dim + (args.slots.pairing.frames != nullptr);
}
template <class Args>
POINTOPS_INLINE int64_t row_width(const Args& args) {
  return first_feature(args) + args.channels;
}

template <class T>
struct GroupRows {
  GroupArgs args;
  T* out;

  struct Row {
    int64_t source;
    int64_t center;
    T time;
  };
  POINTOPS_DEVICE Row prepare(int64_t i) const {
    const Slot slot(args.slots, i);
    return {slot.row, slot.list.center(args.slots), T(args.slots.pairing.time_offset(slot.list.pair))};
  }
  // Without a branch, so that the loads of several elements overlap.
  POINTOPS_DEVICE T value(const Row& row, int64_t, int64_t column) const {
    const bool real = row.source >= 0, offset = column < args.dim;
    const int64_t channel = column - first_feature(args);
    const T* array = static_cast<const T*>(offset ? args.points : args.features);
    const int64_t at = offset ? row.source * args.dim + column : row.source * args.channels + channel;
    const T own = real && (offset || channel >= 0) ? array[at] : real ? row.time : T(0);
    return own -
           (real && offset ? static_cast<const T*>(args.centers)[row.center * args.dim + column] : T(0));
  }
};

// Some columns of the gradient, bound for the rows that they came from.
template <class T>
struct GradientColumns {
  Slots slots;
  const T* grad;
  int64_t width;
  int64_t first_column;

  struct Row {
    int64_t target;
    int64_t first;
  };
  POINTOPS_DEVICE Row prepare(int64_t slot) const {
    return {Slot(slots, slot).row, slot * width + first_column};
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t column) const { return grad[row.first + column]; }
};

// Sums one column over a list's slots that are not missing. `column` holds a value every `width` elements.
template <class T>
POINTOPS_DEVICE T sum_over_list(const Slots& slots, const List& list, const T* column, int64_t width) {
  if (list.first_row < 0) return 0;
  const int64_t first = list.idx - slots.idx;
  T sum = 0;
  bool valid = true;
#pragma unroll 8
  for (int64_t j = 0; j < slots.k; ++j) {  // no load waits for an index, or for its check
    const T value = column[(first + j) * width];
    sum += list.idx[j] >= 0 ? value : T(0);
    valid &= slots.valid(list.idx[j]);
  }
  require_indices(valid);
  return sum;
}

template <class T>
struct CenterGradients {
  GroupBackwardArgs args;

  POINTOPS_DEVICE int64_t prepare(int64_t center) const { return center / args.slots.queries; }
  POINTOPS_DEVICE void apply(int64_t cloud, int64_t center, int64_t axis) const {
    const Slots& slots = args.slots;
    T sum = 0;
    for (int64_t tap = 0; tap < slots.pairing.taps; ++tap) {
      const List list(slots, cloud * slots.pairing.taps + tap, center - cloud * slots.queries);
      sum -= sum_over_list(slots, list, static_cast<const T*>(args.grad) + axis, row_width(args));
    }
    static_cast<T*>(args.grad_centers)[center * args.dim + axis] = sum;
  }
};

// An item for each centre, bound for the point that it was picked from, then one for each slot. The centres
// take longest, so they start first.
template <class T>
struct PatchGradients {
  PatchifyBackwardArgs args;

  struct Row {
    int64_t target;
    int64_t item;
  };
  POINTOPS_INLINE int64_t centers() const { return args.slots.count * args.slots.queries; }
  POINTOPS_DEVICE Row prepare(int64_t item) const {
    if (item >= centers()) return {Slot(args.slots, item - centers()).row, item};
    return {List(args.slots, item).row_of(args.slots, args.picks[item]), item};
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t axis) const {
    const T* const offsets = static_cast<const T*>(args.grad_offsets) + axis;
    if (row.item >= centers()) return offsets[(row.item - centers()) * args.dim];
    const T own =
        args.grad_centers ? static_cast<const T*>(args.grad_centers)[row.item * args.dim + axis] : 0;
    return own - sum_over_list(args.slots, List(args.slots, row.item), offsets, args.dim);
  }
};

template <class T>
void run_group(const Context& context, const GroupArgs& args) {
  for_each_element(context, args.slots.size(), row_width(args),
                   GroupRows<T>{args, static_cast<T*>(args.out)});
}

template <class T>
void run_backward(const Context& context, const GroupBackwardArgs& args) {
  const Slots& slots = args.slots;
  const auto columns_from = [&](int64_t first) {
    return GradientColumns<T>{slots, static_cast<const T*>(args.grad), row_width(args), first};
  };
  scatter_slots<T>(context, slots, columns_from(0), args.grad_points, args.dim);
  scatter_slots<T>(context, slots, columns_from(first_feature(args)), args.grad_features, args.channels);
  if (args.grad_centers) {
    for_each_element(context, slots.count * slots.queries, args.dim, CenterGradients<T>{args});
  }
}

template <class T>
void run_backward_of_patches(const Context& context, const PatchifyBackwardArgs& args) {
  const PatchGradients<T> source{args};
  const int64_t rows = args.slots.sources * args.slots.rows;
  T* const out = static_cast<T*>(args.grad_points);
  fill_zeros(context, out, rows * args.dim);
  scatter_add(context, source, source.centers() + args.slots.size(), out, rows, args.dim);
}

}  // namespace

void group(const Context& context, const GroupArgs& args) {
  validate(context, args.slots.pairing);
  (context.wide ? run_group<double> : run_group<float>)(context, args);
}

void group_backward(const Context& context, const GroupBackwardArgs& args) {
  validate(context, args.slots.pairing);
  (context.wide ? run_backward<double> : run_backward<float>)(context, args);
}

void patchify_backward(const Context& context, const PatchifyBackwardArgs& args) {
  (context.wide ? run_backward_of_patches<double> : run_backward_of_patches<float>)(context, args);
}

}  // namespace pointops::cuda
