// The loop of every kernel that memory bounds: over the elements of a matrix, in order.
//
// An op has `Row prepare(row)`, for the divisions and look-ups that a whole row shares, and
// `apply(Row, row, column)`. A block prepares a run of rows, a thread for each, and then consecutive threads
// take consecutive elements. So accesses coalesce at any width, three included.
// An op that only fills a matrix `out` has `value(Row, row, column)` in place of `apply`.
#pragma once

#include <type_traits>

#include "cuda/costs.h"
#include "cuda/launch.h"

namespace pointops::cuda {

template <class Op, class = void>
struct Fills : std::false_type {};
template <class Op>
struct Fills<Op, std::void_t<decltype(&Op::value)>> : std::true_type {};

template <class Op>
struct ForEachElement {
  static constexpr int kThreads = 256;
  static constexpr int kBatch = 4;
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
    int row = thread / capped;
    const auto advance = [&] {
      row += row_step, column += column_step;
      if (column >= width) column -= width, ++row;
    };
    if constexpr (Fills<Op>::value) {
      // A store could overwrite what the next load reads, for all the compiler knows. So loads go first.
      auto* out = op.out + first * width + thread;
      for (const int64_t total = count * width; row < count; out += kBatch * kThreads) {
        std::remove_pointer_t<decltype(out)> values[kBatch] = {};
        const int64_t left = total - (row * width + column);
#pragma unroll
        for (int i = 0; i < kBatch; ++i, advance()) {
          if (row < count) values[i] = op.value(prepared.rows[row], first + row, column);
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (i * kThreads < left) out[i * kThreads] = values[i];
        }
      }
    } else {
      for (; row < count; advance()) op.apply(prepared.rows[row], first + row, column);
    }
  }
};

template <class Op>
void for_each_element(const Context& context, int64_t rows, int64_t width, const Op& op) {
  if (width == 0) return;
  constexpr int64_t kThreads = ForEachElement<Op>::kThreads;
  // Long blocks spread the cost of preparing, but a small matrix needs short ones to occupy the GPU.
  const int64_t elements =
      larger(kThreads, smaller(cost::kMostElementsPerThread * kThreads, rows * width / cost::kElementBlocks));
  const int rows_per_block = larger<int64_t>(1, smaller(elements / width, kThreads));
  launch_blocks(context, divide_up(rows, rows_per_block),
                ForEachElement<Op>{op, rows, width, rows_per_block});
}

}  // namespace pointops::cuda
