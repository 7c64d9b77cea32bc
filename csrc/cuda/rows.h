// The loop of every kernel that memory bounds: over the elements of a matrix, in order.
//
// An op has `Row prepare(row)`, for the divisions and look-ups that a whole row shares, and
// `apply(Row, row, column)`. A block prepares a run of rows, a thread for each, and then consecutive threads
// take consecutive elements. So accesses coalesce at any width, three included.
#pragma once

#include "cuda/launch.h"

namespace pointops::cuda {

template <class Op>
struct ForEachElement {
  static constexpr int kThreads = 256;
  Op op;
  int64_t rows;
  int64_t width;
  int rows_per_block;

  struct Prepared {
    decltype(op.prepare(0)) rows[kThreads];
  };

  POINTOPS_DEVICE void run() const {
    Prepared& prepared = shared<Prepared>();
    const int64_t first = block_in_grid() * rows_per_block;
    const int count = smaller<int64_t>(rows - first, rows_per_block), thread = thread_in_block();
    if (thread < count) prepared.rows[thread] = op.prepare(first + thread);
    sync_block();
    const int capped = smaller<int64_t>(width, kThreads + 1);  // divides as `width` does, in 32 bits
    const int row_step = kThreads / capped, column_step = kThreads % capped;
    int64_t column = thread % capped;
    for (int row = thread / capped; row < count; row += row_step) {
      op.apply(prepared.rows[row], first + row, column);
      column += column_step;
      if (column >= width) column -= width, ++row;
    }
  }
};

template <class Op>
void for_each_element(const Context& context, int64_t rows, int64_t width, const Op& op) {
  if (width == 0) return;
  constexpr int64_t kThreads = ForEachElement<Op>::kThreads, kBlocksToFill = 1024;
  // Long blocks spread the cost of preparing, but a small matrix needs short ones to occupy the GPU.
  const int64_t elements = larger(kThreads, smaller(16 * kThreads, rows * width / kBlocksToFill));
  const int rows_per_block = larger<int64_t>(1, smaller(elements / width, kThreads));
  launch_blocks(context, divide_up(rows, rows_per_block),
                ForEachElement<Op>{op, rows, width, rows_per_block});
}

}  // namespace pointops::cuda
