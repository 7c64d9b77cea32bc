// Builds the spatial index.
//
// A grid over the bounding box would put a whole cloud in one cell as soon as it had a far outlier, and
// searches would turn quadratic. So the grid floats, as the coordinates do: points are ordered first by the
// size of their largest coordinate, and then along a curve through a grid of that size. That takes two sorts,
// fine digits then coarse ones, but no pass over the data. Only speed depends on the order, never a result.
#include "cuda/launch.h"
#include "cuda/ops.h"
#include "cuda/tree.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

constexpr int kKeyBits = 63;
constexpr int kFineBits = kKeyBits / 3;  // per axis
constexpr int kShellBits = 10;
constexpr int kShellOctaves = 4;  // few shells, since the curve jumps wherever it crosses one's edge
constexpr int kExponentBias = 1076;
constexpr int64_t kAbsentShell = (1 << kShellBits) - 1;

// A cell's place along the Hilbert curve through a cube with 2^bits cells a side (Skilling, 2004).
POINTOPS_DEVICE int64_t hilbert(uint32_t (&cell)[3], int bits) {
  int64_t code = 0;
  for (uint32_t bit = 1u << (bits - 1); bit; bit >>= 1) {
#pragma unroll
    for (int d = 0; d < 3; ++d) {
      const bool upper = cell[d] & bit;
      const uint32_t swapped = upper ? 0 : (cell[0] ^ cell[d]) & (bit - 1);
      cell[0] ^= upper ? bit - 1 : swapped;
      cell[d] ^= swapped;
      code = code << 1 | upper;
    }
  }
#pragma unroll
  for (int shift = 1; shift < 64; shift *= 2) code ^= code >> shift;  // from Gray code
  return code;
}

template <class T>
POINTOPS_DEVICE Entry<T> read_entry(const Clouds& clouds, int64_t b, int64_t row) {
  const int index = row - clouds.start(b);
  if (index < clouds.length(b)) {
    const auto point = Point<T>::load(clouds.cloud<T>(b), index, clouds.dim);
    if (point.finite()) return {point, index};
  }
  return {Point<T>::absent(), kNoIndex};
}

// Without `fine_order`, each row's fine key. With it, the coarse keys (cloud, shell, curve) in that order.
template <class T>
struct CurveKeys {
  static constexpr int kThreads = 256;
  Clouds clouds;
  int coarse_bits;  // per axis
  const int64_t* fine_order;
  int64_t* keys;

  POINTOPS_DEVICE void run() const {
    const int64_t i = thread_in_grid();
    if (i >= clouds.total_rows()) return;
    const int64_t row = fine_order ? fine_order[i] : i, b = cloud_of_row(clouds, row);
    const Entry<T> entry = read_entry<T>(clouds, b, row);
    int64_t shell = kAbsentShell, place = 0;
    if (entry.index != kNoIndex) {
      const T* axis = entry.point.axis;
      int exponent;
      frexp(fmax(fabs(axis[0]), fmax(fabs(axis[1]), fabs(axis[2]))), &exponent);
      shell = (exponent + kExponentBias + kShellOctaves - 1) / kShellOctaves;
      place = place_in_shell(entry.point, shell * kShellOctaves - kExponentBias);
    }
    keys[i] = fine_order ? (b << kShellBits | shell) << 3 * coarse_bits | place : place;
  }

  // Every coordinate is below 2^exponent in size.
  POINTOPS_DEVICE int64_t place_in_shell(const Point<T>& point, int exponent) const {
    const int half = coarse_bits + kFineBits - 1;
    uint32_t cell[3];
#pragma unroll
    for (int d = 0; d < 3; ++d) {
      const int64_t fixed =
          static_cast<int64_t>(ldexp(point.axis[d], half - exponent)) + (int64_t{1} << half);
      cell[d] = fine_order ? fixed >> kFineBits : fixed & ((1 << kFineBits) - 1);
    }
    return hilbert(cell, fine_order ? coarse_bits : kFineBits);
  }
};

// A warp bounds 32 boxes of the level below or, at level 0, puts 32 points in place and bounds those.
template <class T>
struct BuildLevel {
  static constexpr int kThreads = 128;
  Clouds clouds;
  Tree<T> tree;
  int level;
  const int64_t* fine_order;
  const int64_t* coarse_order;

  POINTOPS_DEVICE void run() const {
    const Tiles tiles{clouds, level_shift(level)};
    if (warp_in_grid() >= tiles.total()) return;
    const Tile tile = tiles[warp_in_grid()];
    Box<T> box = level == 0 ? place_point(tile)
                            : tree.box(clouds, tile.cloud, level - 1,
                                       (tile.offset >> level_shift(level - 1)) + lane());
#pragma unroll
    for (int d = 0; d < 3; ++d) {
      box.low.axis[d] = warp_min(box.low.axis[d]);
      box.high.axis[d] = warp_max(box.high.axis[d]);
    }
    box.lowest = warp_min(box.lowest);
    if (lane() == 0) tree.boxes[level][warp_in_grid()] = box;
  }

  POINTOPS_DEVICE Box<T> place_point(const Tile& tile) const {
    if (lane() >= tile.rows) return Box<T>::empty();
    const int64_t place = clouds.start(tile.cloud) + tile.offset + lane();
    const Entry<T> entry = read_entry<T>(clouds, tile.cloud, fine_order[coarse_order[place]]);
    tree.entries[place] = entry;
    return entry.index == kNoIndex ? Box<T>::empty() : Box<T>{entry.point, entry.point, entry.index};
  }
};

int64_t boxes_at(const Clouds& clouds, int level) { return Tiles{clouds, level_shift(level)}.total(); }

int64_t box_count(const Clouds& clouds) {
  int64_t count = 0;
  for (int level = 0; level <= top_level(clouds.rows); ++level) count += boxes_at(clouds, level);
  return count;
}

template <class T>
Tree<T> lay_out(const Clouds& clouds, Entry<T>* entries, Box<T>* boxes) {
  Tree<T> tree{entries, {}};
  for (int level = 0; level <= top_level(clouds.rows); ++level) {
    tree.boxes[level] = boxes;
    boxes += boxes_at(clouds, level);
  }
  return tree;
}

int64_t bytes_of(const Forest& forest, const Clouds& clouds) {
  return clouds.total_rows() * forest.row_bytes + clouds.count * forest.cloud_bytes;
}

}  // namespace

template <class T>
Tree<T> tree_in(const Forest& forest, const Clouds& clouds) {
  const int64_t rows = clouds.total_rows();
  const int64_t needed = rows * sizeof(Entry<T>) + box_count(clouds) * sizeof(Box<T>);
  if (needed > bytes_of(forest, clouds) || reinterpret_cast<uintptr_t>(forest.data) % alignof(Entry<T>)) {
    throw std::invalid_argument("forest must be the one built from these points");
  }
  Entry<T>* const entries = static_cast<Entry<T>*>(forest.data);
  return lay_out(clouds, entries, reinterpret_cast<Box<T>*>(entries + rows));
}

template <class T>
Tree<T> build_tree(const Context& context, const Clouds& clouds, const Forest& forest) {
  const int64_t rows = clouds.total_rows();
  auto [keys, entries, boxes] = scratch<int64_t, Entry<T>, Box<T>>(context, rows, forest.data ? 0 : rows,
                                                                   forest.data ? 0 : box_count(clouds));
  const Tree<T> tree = forest.data ? tree_in<T>(forest, clouds) : lay_out(clouds, entries, boxes);

  int cloud_bits = 0;
  while (int64_t{1} << cloud_bits < clouds.count) ++cloud_bits;
  const int coarse_bits = (kKeyBits - cloud_bits - kShellBits) / 3;
  const auto sort = [&, keys = keys](const int64_t* fine_order) {
    launch_threads(context, rows, CurveKeys<T>{clouds, coarse_bits, fine_order, keys});
    return context.workspace->sort(keys, rows).order;
  };
  const int64_t* fine_order = sort(nullptr);
  const int64_t* coarse_order = sort(fine_order);

  for (int level = 0; level <= top_level(clouds.rows); ++level) {
    launch_warps(context, boxes_at(clouds, level),
                 BuildLevel<T>{clouds, tree, level, fine_order, coarse_order});
  }
  return tree;
}

template Tree<float> tree_in(const Forest&, const Clouds&);
template Tree<double> tree_in(const Forest&, const Clouds&);
template Tree<float> build_tree(const Context&, const Clouds&, const Forest&);
template Tree<double> build_tree(const Context&, const Clouds&, const Forest&);

void build_forest(const Context& context, const BuildForestArgs& args) {
  validate(context, args.points);
  fill_zeros(context, static_cast<char*>(args.forest.data), bytes_of(args.forest, args.points));
  if (!has_tree(args.points)) return;
  if (context.wide) {
    build_tree<double>(context, args.points, args.forest);
  } else {
    build_tree<float>(context, args.points, args.forest);
  }
}

}  // namespace pointops::cuda
