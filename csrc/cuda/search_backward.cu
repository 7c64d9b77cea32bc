// The gradients of a search's squared distances.
#include "cuda/ops.h"
#include "cuda/scatter.h"
#include "cuda/slots.h"

namespace pointops::cuda {
namespace {

// The gradient of each slot's squared distance at its point. At its query it is the opposite.
template <class T>
struct PointGradients {
  SearchBackwardArgs args;

  struct Row {
    int64_t target;
    int64_t query;
    T grad;
  };
  POINTOPS_DEVICE T grad(int64_t slot) const { return static_cast<const T*>(args.grad)[slot]; }
  POINTOPS_DEVICE Row prepare(int64_t i) const {
    const Slot slot(args.slots, i);
    return {slot.row, slot.list.center(args.slots), grad(i)};
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t axis) const {
    return 2 * row.grad *
           (static_cast<const T*>(args.points)[row.target * args.dim + axis] -
            static_cast<const T*>(args.query)[row.query * args.dim + axis]);
  }
};

template <class T>
struct QueryGradients {
  PointGradients<T> points;

  POINTOPS_DEVICE int64_t prepare(int64_t query) const { return List(points.args.slots, query).first_row; }
  POINTOPS_DEVICE void apply(int64_t first_row, int64_t query, int64_t axis) const {
    const Slots& slots = points.args.slots;
    T sum = 0;
    bool valid = true;
#pragma unroll 4
    for (int64_t slot = query * slots.k; slot < (query + 1) * slots.k; ++slot) {
      const int64_t index = slots.idx[slot];
      valid &= slots.valid(index);  // asserted after the loop, so that the loads of several slots overlap
      if (index >= 0 && valid) sum -= points.value({first_row + index, query, points.grad(slot)}, axis);
    }
    require_indices(valid);
    static_cast<T*>(points.args.grad_query)[query * points.args.dim + axis] = sum;
  }
};

template <class T>
void run_backward(const Context& context, const SearchBackwardArgs& args) {
  const PointGradients<T> points{args};
  scatter_slots<T>(context, args.slots, points, args.grad_points, args.dim);
  if (args.grad_query) {
    for_each_element(context, args.slots.count * args.slots.queries, args.dim, QueryGradients<T>{points});
  }
}

}  // namespace

void search_backward(const Context& context, const SearchBackwardArgs& args) {
  (context.wide ? run_backward<double> : run_backward<float>)(context, args);
}

}  // namespace pointops::cuda
