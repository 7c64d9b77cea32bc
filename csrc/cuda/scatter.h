// Adds rows into the rows that they name: the core of every backward pass.
//
// A source has `Row prepare(item)`, whose `target` is a row of the output or -1, and `value(Row, column)`.
// Atomics add in no fixed order. In deterministic mode, items are sorted by target and summed in turn.
#pragma once

#include "cuda/rows.h"

namespace pointops::cuda {

template <class T, class Source>
struct AddAtomically {
  Source source;
  T* out;
  int64_t width;

  POINTOPS_DEVICE typename Source::Row prepare(int64_t item) const { return source.prepare(item); }
  POINTOPS_DEVICE void apply(const typename Source::Row& row, int64_t, int64_t column) const {
    if (row.target < 0) return;
    const T value = source.value(row, column);
    if (value != 0) atomicAdd(out + row.target * width + column, value);
  }
};

template <class Source>
struct ListTargets {
  static constexpr int kThreads = 256;
  Source source;
  int64_t items;
  int64_t* targets;
  typename Source::Row* rows;

  POINTOPS_DEVICE void run() const {
    const int64_t item = thread_in_grid();
    if (item >= items) return;
    rows[item] = source.prepare(item);
    targets[item] = rows[item].target;
  }
};

template <class T, class Source>
struct AddInOrder {
  Source source;
  int64_t items;
  const typename Source::Row* rows;
  Workspace::Sorted sorted;
  T* out;
  int64_t width;

  struct Run {
    int64_t begin;
    int64_t end;
  };
  POINTOPS_DEVICE Run prepare(int64_t target) const {
    return {partition_point(items, [&](int64_t i) { return sorted.keys[i] < target; }),
            partition_point(items, [&](int64_t i) { return sorted.keys[i] <= target; })};
  }
  POINTOPS_DEVICE void apply(const Run& run, int64_t target, int64_t column) const {
    T sum = 0;
#pragma unroll 1
    for (int64_t i = run.begin; i < run.end; ++i) sum += source.value(rows[sorted.order[i]], column);
    out[target * width + column] += sum;
  }
};

// Adds to what `out`, of shape (rows, width), holds.
template <class T, class Source>
void scatter_add(const Context& context, const Source& source, int64_t items, T* out, int64_t rows,
                 int64_t width) {
  if (items == 0 || width == 0) return;
  if (!context.deterministic) {
    return for_each_element(context, items, width, AddAtomically<T, Source>{source, out, width});
  }
  const auto [targets, prepared] = scratch<int64_t, typename Source::Row>(context, items, items);
  launch_threads(context, items, ListTargets<Source>{source, items, targets, prepared});
  const Workspace::Sorted sorted = context.workspace->sort(targets, items);
  for_each_element(context, rows, width, AddInOrder<T, Source>{source, items, prepared, sorted, out, width});
}

// Sums a source with an item for each slot into the rows that the slots index. `out` may be null.
template <class T, class Source>
void scatter_slots(const Context& context, const Slots& slots, const Source& source, void* out,
                   int64_t width) {
  if (!out) return;
  const int64_t rows = slots.sources * slots.rows;
  fill_zeros(context, static_cast<T*>(out), rows * width);
  scatter_add(context, source, slots.size(), static_cast<T*>(out), rows, width);
}

}  // namespace pointops::cuda
