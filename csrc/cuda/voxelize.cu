// Finds each cell's first point through a hash table, numbers those points, and averages rows by cell.
#include "common/cells.h"
#include "cuda/clouds.h"
#include "cuda/launch.h"
#include "cuda/ops.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

// Two slots for each row, so every cloud has a part of its own that never fills. A slot holds zero, or the
// total number of rows minus a row of its cell: the largest entry names the first row.
struct Table {
  using Entry = unsigned long long;
  Entry* entries;
  int64_t* slot_of_row;  // -1 for a row without a cell
  int64_t rows;

  POINTOPS_DEVICE int64_t first_row_of_cell(int64_t row) const {
    return slot_of_row[row] < 0 ? -1 : rows - int64_t(entries[slot_of_row[row]]);
  }
};

// A slot that is taken only ever changes to another row of the same cell, so no thread waits for another.
template <class T>
struct EnterRows {
  static constexpr int kThreads = 256;
  Clouds points;
  double size;
  Table table;

  POINTOPS_DEVICE double cell(int64_t row, int64_t axis) const {
    return cell_number(static_cast<const T*>(points.data)[row * points.dim + axis] / size);
  }
  POINTOPS_DEVICE bool same_cell(int64_t row, int64_t other) const {
    for (int64_t d = 0; d < points.dim; ++d) {
      if (cell(row, d) != cell(other, d)) return false;
    }
    return true;
  }
  POINTOPS_DEVICE int64_t enter(int64_t row) const {
    const int64_t b = cloud_of_row(points, row), start = points.start(b), slots = 2 * points.capacity(b);
    if (row - start >= points.length(b)) return -1;
    uint64_t hash = 0;
    for (int64_t d = 0; d < points.dim; ++d) {
      const double number = cell(row, d);
      if (!is_finite(&number, 1)) return -1;
      hash = hash_axis(hash, number);
    }
    const Table::Entry mine = table.rows - row;
    for (int64_t slot = first_slot(hash, slots);; slot = slot + 1 < slots ? slot + 1 : 0) {
      Table::Entry* const entry = table.entries + 2 * start + slot;
      const Table::Entry seen = atomicCAS(entry, Table::Entry{0}, mine);
      if (seen != 0 && !same_cell(row, table.rows - seen)) continue;
      if (seen != 0 && seen < mine) atomicMax(entry, mine);
      return 2 * start + slot;
    }
  }
  POINTOPS_DEVICE void run() const {
    const int64_t row = thread_in_grid();
    if (row < table.rows) table.slot_of_row[row] = enter(row);
  }
};

// Once sorted, these keys list the cells' first rows in order, and then the total number of rows.
struct MarkFirstRows {
  static constexpr int kThreads = 256;
  Table table;
  int64_t* keys;

  POINTOPS_DEVICE void run() const {
    const int64_t row = thread_in_grid();
    if (row < table.rows) keys[row] = table.first_row_of_cell(row) == row ? row : table.rows;
  }
};

POINTOPS_DEVICE int64_t count_below(const int64_t* sorted, int64_t size, int64_t key) {
  return partition_point(size, [&](int64_t i) { return sorted[i] < key; });
}

// A thread for each row, and for each entry of `ptr`.
struct NumberCells {
  static constexpr int kThreads = 256;
  VoxelCellsArgs args;
  Table table;
  const int64_t* first_rows;

  POINTOPS_DEVICE void run() const {
    const int64_t i = thread_in_grid();
    if (i <= args.points.count) args.ptr[i] = count_below(first_rows, table.rows, args.points.start(i));
    if (i >= table.rows) return;
    const int64_t first = table.first_row_of_cell(i);
    args.inverse[i] = first < 0 ? -1 : count_below(first_rows, table.rows, first);
  }
};

struct CopyInverse {
  static constexpr int kThreads = 256;
  VoxelMeansArgs args;
  int64_t* keys;

  POINTOPS_DEVICE void run() const {
    const int64_t row = thread_in_grid();
    if (row >= args.rows) return;
    keys[row] = args.inverse[row];
    require(keys[row] >= -1 && keys[row] < args.cells, "inverse must hold -1 or the number of a cell");
  }
};

// Where each cell's rows lie in the sorted order.
struct FindRuns {
  static constexpr int kThreads = 256;
  VoxelMeansArgs args;
  const int64_t* sorted;
  int64_t* starts;

  POINTOPS_DEVICE void run() const {
    const int64_t cell = thread_in_grid();
    if (cell >= args.cells) return;
    starts[cell] = count_below(sorted, args.rows, cell);
    args.counts[cell] = count_below(sorted, args.rows, cell + 1) - starts[cell];
  }
};

// A thread for each element of the result. The sort is stable, so it adds in the order that the CPU does.
template <class T>
struct AverageRuns {
  static constexpr int kThreads = 256;
  VoxelMeansArgs args;
  const int64_t* order;
  const int64_t* starts;

  POINTOPS_DEVICE void run() const {
    const int64_t element = thread_in_grid();
    if (element >= args.cells * args.width) return;
    const int64_t cell = element / args.width, count = args.counts[cell];
    const T* const column = static_cast<const T*>(args.values) + element % args.width;
    const int64_t* const rows = order + starts[cell];
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += column[rows[i] * args.width];
    static_cast<T*>(args.means)[element] = sum / larger<int64_t>(count, 1);
  }
};

}  // namespace

void voxel_cells(const Context& context, const VoxelCellsArgs& args) {
  const Clouds& points = args.points;
  validate(context, points);
  const int64_t rows = points.total_rows();
  if (rows == 0) return fill_zeros(context, args.ptr, points.count + 1);
  const auto [keys, entries, slot_of_row] =
      scratch<int64_t, Table::Entry, int64_t>(context, rows, 2 * rows, rows);
  const Table table{entries, slot_of_row, rows};
  fill_zeros(context, entries, 2 * rows);
  if (context.wide) {
    launch_threads(context, rows, EnterRows<double>{points, args.size, table});
  } else {
    launch_threads(context, rows, EnterRows<float>{points, args.size, table});
  }
  launch_threads(context, rows, MarkFirstRows{table, keys});
  const int64_t* const first_rows = context.workspace->sort(keys, rows).keys;
  launch_threads(context, larger(rows, points.count + 1), NumberCells{args, table, first_rows});
}

void voxel_means(const Context& context, const VoxelMeansArgs& args) {
  const auto [keys, starts] = scratch<int64_t, int64_t>(context, args.rows, args.cells);
  launch_threads(context, args.rows, CopyInverse{args, keys});
  const Workspace::Sorted sorted = context.workspace->sort(keys, args.rows);
  launch_threads(context, args.cells, FindRuns{args, sorted.keys, starts});
  if (context.wide) {
    launch_threads(context, args.cells * args.width, AverageRuns<double>{args, sorted.order, starts});
  } else {
    launch_threads(context, args.cells * args.width, AverageRuns<float>{args, sorted.order, starts});
  }
}

}  // namespace pointops::cuda
