#include "cpu/tree.h"

#include <stdexcept>

#include "common/formulas.h"
#include "cpu/kernels.h"
#include "cpu/sorting.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// The left child takes the keys below `value`, and the first `ties` of those equal to it.
template <class T>
struct Cut {
  T value;
  int64_t ties;
};

// Finds the cut with `target` keys on its left, among `size` keys in [low, high] that are padded with NaN.
// It guesses by interpolation and counts, which moves no data. Each guess pulls one end of the range in to
// a real key, so ties end the search, and a poor guess is followed by a bisection.
template <class T>
Cut<T> find_cut(const T* keys, int64_t size, int64_t target, T low, T high, T* spare) {
  using V = Vec<T>;
  int64_t below = 0, through = size;  // how many keys are < low, and <= high
  bool bisect = false;
  while (low < high) {
    if (size >= 512 && through - below <= size / 4) {  // go on with only the keys still in range
      T* end = spare;
      for (int64_t i = 0; i < size; i += kLanes<T>) {
        const V v = load(keys + i);
        end = compress(end, v, less_equal(splat(low), v) & less_equal(v, splat(high)));
      }
      store(end, splat(kNaN<T>));
      keys = spare, size = through = through - below, target -= below, below = 0;
    }
    const int64_t range = through - below;
    const T share = bisect ? T(0.5) : T(target - below) / T(range);
    T guess = low * (1 - share) + high * share;
    if (!(guess > low && guess <= high)) guess = high;
    int64_t count = 0;
    V last_left = splat(low), first_right = splat(high);
    for (int64_t i = 0; i < size; i += kLanes<T>) {
      const V v = load(keys + i);
      count += count_lanes(less(v, splat(guess)));
      last_left = max(v < guess ? v : splat(low), last_left);
      first_right = min(v < guess ? splat(high) : v, first_right);
    }
    if (count == target) return {guess, 0};
    const bool raise = count < target;
    const T bound = min_across(raise ? first_right : -last_left)[0];
    (raise ? low : high) = raise ? bound : -bound;
    (raise ? below : through) = count;
    bisect = !bisect && 8 * (through - below) > 7 * range && std::abs(count - target) > 4;
  }
  return {low, target - below};
}

// Of a node of `Width` keys for each lane, the least key of the upper half.
template <int Width, class T>
Vec<T> find_medians(const T* const (&nodes)[kLanes<T>]) {
  constexpr int L = kLanes<T>, kHalf = Width / 2;
  Number<T> keys[Width];
  for (int first = 0; first < Width; first += kRun) {
    Number<T> run[kRun];
    unrolled<kRun / L>([&](int part) POINTOPS_LAMBDA {
      Vec<T> square[L];
      unrolled<L>([&](int lane) POINTOPS_LAMBDA { square[lane] = load(nodes[lane] + first + part * L); });
      transpose(square);
      unrolled<L>([&](int i) POINTOPS_LAMBDA { run[part * L + i] = {square[i]}; });
    });
    sort_run(run);
    unrolled<kRun>([&](int i) POINTOPS_LAMBDA { keys[first + i] = run[i]; });
  }
  merge_runs(keys, kHalf);
  merge_runs(keys + kHalf, kHalf);
  Vec<T> median = splat(kInfinity<T>);
  for (int i = 0; i < kHalf; ++i) median = min(max(keys[i].value, keys[Width - 1 - i].value), median);
  return median;
}

template <class T>
POINTOPS_INLINE void mark_left(const T* keys, int64_t vectors, Cut<T> cut, uint16_t* left) {
  int64_t i = 0;
  for (; cut.ties > 0 && i < vectors; ++i) {
    const Vec<T> v = load(keys + i * kLanes<T>);
    Mask chosen = less(v, splat(cut.value));
    for (Mask tied = less_equal(v, splat(cut.value)) & ~chosen; tied && cut.ties;
         tied &= tied - 1, --cut.ties) {
      chosen |= tied & -tied;
    }
    left[i] = chosen;
  }
  for (; i < vectors; ++i) left[i] = less(load(keys + i * kLanes<T>), splat(cut.value));
}

// Stable. The left side is written in place, which never overtakes the reading.
template <class T>
POINTOPS_INLINE void partition(T* column, int64_t vectors, const uint16_t* left, void* spare) {
  T* const aside = static_cast<T*>(spare);
  T *to_left = column, *to_right = aside;
  for (int64_t i = 0; i < vectors; ++i) {
    const Vec<T> v = load(column + i * kLanes<T>);
    const Mask chosen = left[i];
    to_left = compress(to_left, v, chosen);
    to_right = compress(to_right, v, chosen ^ kAllLanes<T>);
  }
  std::memcpy(to_left, aside, (to_right - aside) * sizeof(T));
}

// Nodes that cover this many points are built together, a level at a time, so that their work overlaps.
constexpr int64_t kMostBuiltTogether = 2048;
constexpr int64_t kFewestSortedNodes = 4;  // fewer leave too many lanes idle

// Stable, for consecutive nodes of `Width` points.
template <int Width, class T>
void partition_each(T* column, int64_t nodes, const uint16_t* left) {
  constexpr int L = kLanes<T>, kVectors = Width / L;
  alignas(Vec<T>) T parted[kMostBuiltTogether + L];
  for (int64_t node = 0; node < nodes; ++node, left += kVectors) {
    for (const Mask flipped : {Mask{0}, kAllLanes<T>}) {
      T* to = parted + node * Width + (flipped ? Width / 2 : 0);
      unrolled<kVectors>([&](int i) POINTOPS_LAMBDA {
        to = compress(to, load(column + node * Width + i * L), left[i] ^ flipped);
      });
    }
  }
  std::memcpy(column, parted, nodes * Width * sizeof(T));
}

// An odd number of blocks, so that columns share no cache sets.
int64_t stride_for(int64_t count) { return round_up(count, kBlock) | kBlock; }

// Each level holds an even number of nodes.
int64_t most_nodes(int64_t count, int64_t leaf_size) {
  int64_t total = 2;
  for (int64_t nodes = (count + leaf_size - 1) / leaf_size; nodes > 1; nodes = (nodes + 1) / 2)
    total += round_up(nodes, 2);
  return total;
}

}  // namespace

// A node uses the part of each array that lies at its own positions, so threads share one Scratch.
template <class T>
struct Tree<T>::Scratch {
  Buffer<T> spare;
  Buffer<uint16_t> left;
};

template <class T>
template <class Dim>
void Tree<T>::copy_finite(const T* __restrict rows, int64_t count, Dim dim) {
  T* __restrict columns = columns_;
  Int<T>* __restrict index = index_;
  const int64_t stride = stride_;
  // A vector of points at a time, until one is not finite.
  int64_t size = 0;
  for (Vec<T> zero{}; size + kLanes<T> <= count; size += kLanes<T>) {
    const T* const from = rows + size * dim;
    const auto put = [&](int64_t axis, Vec<T> v) POINTOPS_LAMBDA {
      store(columns + axis * stride + size, v);
      zero += v - v;
    };
    if (dim == 3) {
      Vec<T> tile[3];
      load_triples(from, tile);
      unrolled<3>([&](int d) POINTOPS_LAMBDA { put(d, tile[d]); });
    } else {
      for_each_vector<T>(dim, [&](int64_t first, auto part) POINTOPS_LAMBDA {
        Vec<T> square[kLanes<T>];
        for (int i = 0; i < kLanes<T>; ++i) square[i] = part.load(from + i * dim + first);
        transpose(square);
        for (int64_t d = first; d < std::min<int64_t>(first + kLanes<T>, dim); ++d) put(d, square[d - first]);
      });
    }
    if (less_equal(zero, Vec<T>{}) != kAllLanes<T>) break;
    store(index + size, lane_numbers<Int<T>>() + Int<T>(size));
  }
  for (int64_t i = size; i < count; ++i) {
    for (int64_t d = 0; d < dim; ++d) columns[d * stride + size] = rows[i * dim + d];
    index[size] = i;
    size += is_finite(rows + i * dim, dim);
  }
  for (int64_t i = size; i < round_up(size, kBlock); ++i) {
    for (int64_t d = 0; d < dim; ++d) columns[d * stride + i] = kNaN<T>;
    index[i] = 0;
  }
  size_ = size;
}

// Finds a node's box, its lowest index and its longest side.
template <class T>
template <class Dim>
POINTOPS_INLINE void Tree<T>::measure(int level, int64_t node, Dim dim) {
  const int64_t width = leaf_size_ << level, begin = node * width, size = std::min(width, size_ - begin);
  const int64_t at = first_[level] + node, stride = stride_;
  T *const low = boxes_ + at * 2 * dim, *const high = low + dim;
  if (size <= 0) {
    std::fill(low, high + dim, kNaN<T>);
    lowest_[at] = 0;
    return;
  }
  const T* const points = columns_ + begin;
  int64_t axis = 0;
  T longest = 0;
  for (int64_t d = 0; d < dim; ++d) {
    Vec<T> least = splat(kInfinity<T>), most = -least;
    for (int64_t i = 0; i < size; i += kLanes<T>) {
      const Vec<T> v = load(points + d * stride + i);
      least = min(v, least), most = max(v, most);
    }
    low[d] = min_across(least)[0], high[d] = max_across(most)[0];
    axis += (d - axis) * (high[d] - low[d] > longest);  // a branch here would be a guess
    longest = max(high[d] - low[d], longest);
  }
  lowest_[at] = index_[begin], axes_[at] = axis;
}

template <class T>
template <class Dim>
void Tree<T>::split(int level, int64_t node, Dim dim, Scratch& scratch) {
  const int64_t width = leaf_size_ << level, begin = node * width, size = std::min(width, size_ - begin);
  if (size <= width / 2) return;
  const int64_t along = axis(level, node), vectors = round_up(size, kBlock) / kLanes<T>;
  const T low = box(level, node)[along], high = box(level, node)[dim + along];
  if (low == high) return;
  T *const points = columns_ + begin, *const spare = scratch.spare.get() + begin;
  uint16_t* const left = scratch.left.get() + begin / kLanes<T>;
  const T* const keys = points + along * stride_;
  mark_left(keys, vectors, find_cut(keys, size, width / 2, low, high, spare), left);
  for (int64_t d = 0; d < dim; ++d) partition(points + d * stride_, vectors, left, spare);
  partition(index_ + begin, vectors, left, spare);
}

// In a small node, find_cut() mostly waits for its own guesses. So these are sorted, a node in each lane.
// Returns the first node that is still to be split.
template <class T>
template <int Level>
int64_t Tree<T>::split_small(int64_t begin, int64_t end) {
  constexpr int L = kLanes<T>, kWidth = kBlock << Level, kVectors = kWidth / L;
  const int64_t full = std::min(end, size_ / kWidth) - begin;
  if (leaf_size_ != kBlock || full < kFewestSortedNodes) return begin;
  uint16_t left[kMostBuiltTogether / L];
  for (int64_t first = 0; first < full; first += L) {
    const T* keys[L];
    for (int lane = 0; lane < L; ++lane) {
      const int64_t node = begin + std::min(first + lane, full - 1);
      keys[lane] = column(axis(Level, node)) + node * kWidth;
    }
    const Vec<T> medians = find_medians<kWidth>(keys);
    for (int lane = 0; lane < std::min<int64_t>(L, full - first); ++lane) {
      Cut<T> cut{medians[lane], kWidth / 2};
      for (int i = 0; i < kWidth; i += L)
        cut.ties -= count_lanes(less(load(keys[lane] + i), splat(cut.value)));
      mark_left(keys[lane], kVectors, cut, left + (first + lane) * kVectors);
    }
  }
  for (int64_t d = 0; d < dim_; ++d)
    partition_each<kWidth>(columns_ + d * stride_ + begin * kWidth, full, left);
  partition_each<kWidth>(index_ + begin * kWidth, full, left);
  return begin + full;
}

// Builds nodes [begin, end) of a level, and those below them down to `last_level`.
template <class T>
template <class Dim>
void Tree<T>::build(int level, int64_t begin, int64_t end, int last_level, Dim dim, Scratch& scratch) {
  for (int64_t node = begin; node < end; ++node) measure(level, node, dim);
  if (level == 0) return;
  const int64_t unsplit = level == 1   ? split_small<1>(begin, end)
                          : level == 2 ? split_small<2>(begin, end)
                          : level == 3 ? split_small<3>(begin, end)
                                       : begin;
  for (int64_t node = unsplit; node < end; ++node) split(level, node, dim, scratch);
  if (level == last_level) return;
  const int64_t last = std::min(2 * end, round_up(nodes(level - 1), 2));
  const int64_t step = leaf_size_ << level > kMostBuiltTogether ? 1 : 2 * (end - begin);
  for (int64_t child = 2 * begin; child < last; child += step) {
    build(level - 1, child, std::min(child + step, last), last_level, dim, scratch);
  }
}

template <class T>
int64_t Tree<T>::words(int64_t count, int64_t dim, int64_t leaf_size) {
  return round_up((stride_for(count) + 2 * most_nodes(count, leaf_size)) * (dim + 1) + 1, kBlock);
}

template <class T>
void Tree<T>::lay_out(T* memory, int64_t count) {
  const int64_t nodes = most_nodes(count, leaf_size_);
  stride_ = stride_for(count);
  columns_ = memory;
  index_ = reinterpret_cast<Int<T>*>(columns_ + stride_ * dim_);
  boxes_ = columns_ + stride_ * (dim_ + 1);
  lowest_ = reinterpret_cast<Int<T>*>(boxes_ + nodes * 2 * dim_);
  axes_ = lowest_ + nodes;
  stored_size_ = axes_ + nodes;
}

template <class T>
void Tree<T>::number_nodes() {
  int64_t total = 0;
  for (top_level_ = 0;; ++top_level_) {
    first_[top_level_] = total;
    total += round_up(nodes(top_level_), 2);
    if (nodes(top_level_) <= 1) break;
  }
}

template <class T>
Tree<T>::Tree(T* memory, int64_t count, int64_t dim, int64_t leaf_size) : dim_(dim), leaf_size_(leaf_size) {
  lay_out(memory, count);
  size_ = *stored_size_;
  if (size_ < 0 || size_ > count)
    throw std::invalid_argument("forest must be the one built from these points");
  number_nodes();
}

template <class T>
Tree<T>::Tree(const T* rows, int64_t count, int64_t dim, int64_t leaf_size, int threads, T* memory)
    : dim_(dim), leaf_size_(leaf_size) {
  if (!memory) own_memory_ = Buffer<T>(words(count, dim, leaf_size));
  lay_out(memory ? memory : own_memory_.get(), count);
  with_dim<T>(dim, [&](T, auto dim) {
    copy_finite(rows, count, dim);
    *stored_size_ = size_;
    number_nodes();
    Scratch scratch;
    if (top_level_ > 0) scratch = {Buffer<T>(stride_), Buffer<uint16_t>(stride_ / kLanes<T>)};
    // Level by level until there are enough subtrees to share out.
    for (int level = top_level_, last_level = -1; last_level != 0; --level) {
      last_level =
          threads > 1 && size_ >= cost::kLeastSharedTree && nodes(level) < cost::kSubtreesPerThread * threads
              ? level
              : 0;
      const int64_t count = level == top_level_ ? 1 : round_up(nodes(level), 2);
      const double cycles = double(leaf_size << level) * dim * (level - last_level + 1);
      parallel_for(threads, count, cycles, [&](int64_t begin, int64_t end) {
        for (int64_t node = begin; node < end; ++node) build(level, node, node + 1, last_level, dim, scratch);
      });
    }
  });
}

template class Tree<float>;
template class Tree<double>;

}  // namespace pointops::cpu::POINTOPS_ISA
