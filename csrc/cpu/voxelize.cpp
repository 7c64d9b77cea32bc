// Numbers the occupied cells of a grid through a hash table, and averages rows by cell.
#include <numeric>
#include <optional>
#include <vector>

#include "common/cells.h"
#include "common/formulas.h"
#include "cpu/kernels.h"
#include "cpu/runtime.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

constexpr int64_t kBatch = 128;  // points whose slots are prefetched together

// Numbers cells in the order in which it first sees them.
template <class Dim>
class CellTable {
 public:
  CellTable(int64_t points, Dim dim) : dim_(dim), size_(2 * points), slots_(size_), cells_(points * dim) {
    std::fill_n(slots_.get(), size_, kEmpty);
  }
  int64_t count() const { return count_; }
  const double* cells() const { return cells_.get(); }

  // Writes the number of each point's cell, or -1.
  template <class T>
  void enter(const T* points, int64_t length, double size, int64_t* numbers) {
    const Buffer<double> batch(std::min(kBatch, length) * dim_);
    int64_t slots[kBatch];
    for (int64_t first = 0; first < length; first += kBatch) {
      const int64_t count = std::min(kBatch, length - first);
      for (int64_t i = 0; i < count * dim_; ++i) batch[i] = points[first * dim_ + i] / size;
      for (int64_t i = 0; i < count; ++i) {
        double* const cell = &batch[i * dim_];
        for (int64_t d = 0; d < dim_; ++d) cell[d] = cell_number(cell[d]);
        slots[i] = is_finite(cell, dim_) ? prefetch_slot(cell) : -1;
      }
      uint32_t cells = count_;  // a local stays in a register
      for (int64_t i = 0; i < count; ++i) {
        numbers[first + i] = slots[i] < 0 ? -1 : number(&batch[i * dim_], slots[i], cells);
      }
      count_ = cells;
    }
  }

 private:
  POINTOPS_INLINE int64_t prefetch_slot(const double* cell) const {
    uint64_t hash = 0;
    for (int64_t d = 0; d < dim_; ++d) hash = hash_axis(hash, cell[d]);
    const int64_t slot = first_slot(hash, size_);
    __builtin_prefetch(&slots_[slot]);
    return slot;
  }

  // Whether a cell is new cannot be predicted, so no branch asks: it is stored under the next number, and an
  // empty slot stands for that number.
  POINTOPS_INLINE int64_t number(const double* cell, int64_t slot, uint32_t& count) {
    for (int64_t d = 0; d < dim_; ++d) cells_[int64_t(count) * dim_ + d] = cell[d];
    for (;; slot = slot + 1 < size_ ? slot + 1 : 0) {
      const uint32_t found = std::min(slots_[slot], count);
      uint64_t difference = 0;
      for (int64_t d = 0; d < dim_; ++d) {
        difference |= bits_of(cells_[int64_t(found) * dim_ + d]) ^ bits_of(cell[d]);
      }
      if (difference) continue;
      slots_[slot] = found;
      count += found == count;
      return found;
    }
  }

  static constexpr uint32_t kEmpty = UINT32_MAX;
  Dim dim_;
  int64_t size_;
  Buffer<uint32_t> slots_;
  Buffer<double> cells_;
  uint32_t count_ = 0;
};

// Gives each point of one cloud its cell's number, and returns how many cells there are. Threads number a
// part each. Entering the later parts' cells into the first one's table then gives the numbers that one
// thread would.
template <class T, class Dim>
int64_t number_cells(const T* points, int64_t length, Dim dim, double size, int threads, int64_t* inverse) {
  const int64_t parts = std::clamp<int64_t>(length / cost::kLeastCellPart, 1, threads);
  const auto start = [&](int64_t part) { return length * part / parts; };
  std::vector<std::optional<CellTable<Dim>>> tables(parts);
  parallel_for(threads, parts, start(1) * cost::kCellPoint, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t first = start(part), count = start(part + 1) - first;
      CellTable<Dim> table(part == 0 ? length : count, dim);  // local, so threads share no cache line
      table.enter(points + first * dim, count, size, inverse + first);
      tables[part] = std::move(table);
    }
  });
  for (int64_t part = 1; part < parts; ++part) {
    const CellTable<Dim>& later = *tables[part];
    const Buffer<int64_t> renumbered(later.count());
    tables[0]->enter(later.cells(), later.count(), 1, renumbered.get());
    for (int64_t i = start(part), end = start(part + 1); i < end; ++i) {
      if (inverse[i] >= 0) inverse[i] = renumbered[inverse[i]];
    }
  }
  return tables[0]->count();
}

// The means of the cells from `begin` to `end`. It reads all of `inverse`, and adds rows in their order.
template <class T, class Width>
void average_cells(const VoxelMeansArgs& args, Width width, int64_t begin, int64_t end) {
  const T* const values = static_cast<const T*>(args.values);
  const int64_t* const inverse = args.inverse;
  const int64_t rows = args.rows, all_cells = args.cells, cells = end - begin;
  int64_t* const counts = args.counts + begin;
  const Buffer<double> sums(cells * width);
  std::fill_n(sums.get(), cells * width, 0.0);
  std::fill_n(counts, cells, 0);
  for (int64_t row = 0; row < rows; ++row) {
    if (uint64_t(inverse[row]) >= uint64_t(all_cells) && inverse[row] != -1) {
      fail_index("inverse", inverse[row], all_cells);
    }
    const int64_t cell = inverse[row] - begin;
    if (uint64_t(cell) >= uint64_t(cells)) continue;
    ++counts[cell];
    for (int64_t c = 0; c < width; ++c) sums[cell * width + c] += values[row * width + c];
  }
  T* const means = static_cast<T*>(args.means) + begin * width;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const double count = std::max<int64_t>(counts[cell], 1);
    for (int64_t c = 0; c < width; ++c) means[cell * width + c] = sums[cell * width + c] / count;
  }
}

// Unlike with_type_and_dim, this tunes float64 too, which georeferenced clouds need.
template <class F>
void with_type_and_width(const Context& context, int64_t width, F f) {
  const auto with_width = [&](auto zero) { width == 3 ? f(zero, Fixed<3>()) : f(zero, width); };
  context.wide ? with_width(double()) : with_width(float());
}

}  // namespace

void voxel_cells(const Context& context, const VoxelCellsArgs& args) {
  const Clouds& points = args.points;
  check(points);
  expect_writes(args.inverse, points.total_rows() * sizeof(int64_t));
  args.ptr[0] = 0;
  const auto cycles = [&](int64_t b) { return points.capacity(b) * cost::kCellPoint; };
  for_each_cloud(context.threads, points.count, cycles, [&](int64_t b, int threads) {
    int64_t* const inverse = args.inverse + points.start(b);
    with_type_and_width(context, points.dim, [&](auto zero, auto dim) {
      args.ptr[b + 1] =
          number_cells(points.cloud<decltype(zero)>(b), points.length(b), dim, args.size, threads, inverse);
    });
    std::fill(inverse + points.length(b), inverse + points.capacity(b), -1);
  });
  std::partial_sum(args.ptr, args.ptr + points.count + 1, args.ptr);
  const double rows_each = double(points.total_rows()) / std::max<int64_t>(points.count, 1) + 1;
  parallel_for(context.threads, points.count - 1, rows_each, [&](int64_t begin, int64_t end) {
    for (int64_t b = begin + 1; b <= end; ++b) {
      int64_t* const inverse = args.inverse + points.start(b);
      const int64_t length = points.length(b), earlier = args.ptr[b];
      for (int64_t i = 0; i < length; ++i) inverse[i] += inverse[i] < 0 ? 0 : earlier;
    }
  });
}

void voxel_means(const Context& context, const VoxelMeansArgs& args) {
  const int64_t parts = context.threads;
  const double cycles = args.rows * cost::kScatterSlot(args.width) / parts + 1;
  parallel_for(context.threads, parts, cycles, [&](int64_t begin, int64_t end) {
    with_type_and_width(context, args.width, [&](auto zero, auto width) {
      average_cells<decltype(zero)>(args, width, args.cells * begin / parts, args.cells * end / parts);
    });
  });
}

}  // namespace pointops::cpu::POINTOPS_ISA
