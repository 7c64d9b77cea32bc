// Farthest point sampling over the leaves of a tree. A pick changes only the leaves whose box is nearer to it
// than their farthest point is to the earlier picks. Small jobs use one leaf, which is the plain algorithm.
#include <vector>

#include "common/formulas.h"
#include "cpu/kernels.h"
#include "cpu/tree.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

template <class T, class Dim>
class Sampler {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int kWays = kLanes<T>;

 public:
  // Per lane, a point's distance from the picks so far, and its index.
  struct Farthest {
    V dist2;
    I index;
  };

  Sampler(const Tree<T>& tree, Dim dim, int64_t leaf_size)
      : tree_(tree),
        dim_(dim),
        leaf_size_(leaf_size),
        padded_(round_up(tree.size(), kBlock)),
        dist2_(padded_) {
    std::fill_n(dist2_.get(), tree.size(), kInfinity<T>);
    std::fill(dist2_.get() + tree.size(), dist2_.get() + padded_, T(-1));
    // Regroup the tree so that a node has a child per lane.
    for (int level = 0; tree.nodes(level) > 1; level += __builtin_ctz(kWays)) {
      const int64_t children = tree.nodes(level), groups = round_up(children, kWays) / kWays;
      Tier& tier = tiers_[depth_++] = {Buffer<V>(groups * 2 * dim), Buffer<Farthest>(groups)};
      for (int64_t child = 0; child < groups * kWays; ++child) {
        const int64_t group = child / kWays, lane = child % kWays, from = std::min(child, children - 1);
        for (int64_t c = 0; c < 2 * dim; ++c)
          tier.boxes[group * 2 * dim + c][lane] = tree.box(level, from)[c];
        tier.farthest[group].dist2[lane] = child < children ? kInfinity<T> : T(-1);
        tier.farthest[group].index[lane] = tree.lowest(level, from);
      }
    }
  }

  // Adds a pick. Every lane of the result holds the point that is now farthest.
  POINTOPS_INLINE Farthest add(const T* pick) {
    return depth_ ? update_group(depth_ - 1, 0, pick) : update_leaf(0, pick);
  }

 private:
  struct Tier {
    Buffer<V> boxes;
    Buffer<Farthest> farthest;
  };

  static POINTOPS_INLINE Farthest best_lane(Farthest lanes) {
    const V most = max_across(lanes.dist2);
    return {most, min_across(lanes.dist2 == most ? lanes.index : splat<Int<T>>(kMaxCloudSize))};
  }

  POINTOPS_INLINE Farthest update_leaf(int64_t leaf, const T* __restrict pick) {
    const int64_t end = std::min((leaf + 1) * leaf_size_, padded_), stride = tree_.stride();
    const T* __restrict points = tree_.column(0);
    const Int<T>* __restrict index = tree_.index();
    T* __restrict nearest = dist2_.get();
    Farthest best{splat(T(-1)), I{}};
    for (int64_t i = leaf * leaf_size_; i < end; i += kLanes<T>) {
      V dist2 = square(load(points + i) - pick[0]);
      for (int64_t d = 1; d < dim_; ++d) dist2 = add_square(dist2, load(points + d * stride + i) - pick[d]);
      dist2 = min(dist2, load(nearest + i));
      store(nearest + i, dist2);
      best.index = dist2 > best.dist2 ? load(index + i) : best.index;
      best.dist2 = max(dist2, best.dist2);
    }
    return best_lane(best);
  }

  Farthest update_group(int tier, int64_t group, const T* pick) {
    const V* box = &tiers_[tier].boxes[group * 2 * dim_];
    const auto gap = [&](int64_t d) { return min(max(splat(pick[d]), box[d]), box[dim_ + d]) - pick[d]; };
    V reach = square(gap(0));
    for (int64_t d = 1; d < dim_; ++d) reach = add_square(reach, gap(d));
    Farthest lanes = tiers_[tier].farthest[group];
    for (Mask changed = less(reach, lanes.dist2); changed; changed &= changed - 1) {
      const Int<T> lane = first_lane(changed);
      const int64_t child = group * kWays + lane;
      const Farthest now = tier ? update_group(tier - 1, child, pick) : update_leaf(child, pick);
      lanes.dist2 = lane_numbers<Int<T>>() == lane ? now.dist2 : lanes.dist2;
      lanes.index = lane_numbers<Int<T>>() == lane ? now.index : lanes.index;
    }
    tiers_[tier].farthest[group] = lanes;
    return best_lane(lanes);
  }

  const Tree<T>& tree_;
  Dim dim_;
  int64_t leaf_size_, padded_;
  Buffer<T> dist2_;
  Tier tiers_[28];
  int depth_ = 0;
};

// Each level of the tree costs about as much as a dozen plain picks, so few picks repay only a shallow one.
int64_t choose_leaf_size(Algorithm algorithm, int64_t size, int64_t k) {
  constexpr int64_t kOneLeaf = int64_t(1) << 31;
  if (algorithm != Algorithm::kAuto) return algorithm == Algorithm::kTree ? kBlock : kOneLeaf;
  int64_t leaf_size = 128;
  while (leaf_size * k < 4 * size) leaf_size *= 2;
  return k < 80 || size < 6 * leaf_size ? kOneLeaf : leaf_size;
}

// Returns how many samples there are.
template <class T, class Dim>
int64_t sample(const T* rows, int64_t size, Dim dim, int64_t start, int64_t k, int64_t* out,
               Algorithm algorithm, int threads) {
  if (k == 0 || size == 0) return 0;
  const int64_t leaf_size = choose_leaf_size(algorithm, size, k);
  const Tree<T> tree(rows, size, dim, leaf_size, threads);
  k = std::min(k, tree.size());
  if (k == 0) return 0;
  Sampler<T, Dim> sampler(tree, dim, leaf_size);
  int64_t count = 0, pick = is_finite(rows + start * dim, dim) ? start : tree.lowest(tree.top_level(), 0);
  for (out[count++] = pick; count < k; out[count++] = pick) {
    const auto farthest = sampler.add(rows + pick * dim);
    if (farthest.dist2[0] == 0) break;
    pick = farthest.index[0];
  }
  if (count == k) return k;
  // Only copies of earlier picks are left. They all tie, so they follow in the order of their indices.
  std::vector<bool> taken(size);
  for (int64_t i = 0; i < count; ++i) taken[out[i]] = true;
  for (int64_t i = 0; count < k; ++i) {
    if (!taken[i] && is_finite(rows + i * dim, dim)) out[count++] = i;
  }
  return k;
}

}  // namespace

void fps(const Context& context, const FpsArgs& args) {
  const Clouds& points = args.points;
  check(points);
  const auto start = [&](int64_t b) { return args.starts ? args.starts[b] : args.start; };
  const auto wanted = [&](int64_t b) { return args.counts ? args.counts[b] : args.k; };
  int64_t largest = 0, total = 0;
  for (int64_t b = 0; b < points.count; ++b) {
    const int64_t size = points.length(b);
    if (size > 0 && (start(b) < 0 || start(b) >= size)) fail_value("start", 0, size - 1, b, start(b));
    if (wanted(b) < 0 || wanted(b) > args.k) fail_value("counts", 0, args.k, b, wanted(b));
    largest = std::max(largest, size), total += size;
  }
  // Picks are sequential, so a cloud can use more threads only to build its tree. That pays if it is alone.
  const bool alone = largest > 0.9 * total;
  const double cycles = std::min<int64_t>(args.k, 200) * (100 + 0.08 * points.dim * largest);
  with_type_and_dim(context, points.dim, [&](auto zero, auto dim) {
    parallel_for(alone ? 1 : context.threads, points.count, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t b = begin; b < end; ++b) {
        int64_t* out = args.idx + b * args.k;
        const int64_t count = sample(points.cloud<decltype(zero)>(b), points.length(b), dim, start(b),
                                     wanted(b), out, context.algorithm, alone ? context.threads : 1);
        for (int64_t i = 0; i < count; ++i) out[i] += points.index_base(b);
        std::fill(out + count, out + args.k, -1);
      }
    });
  });
}

}  // namespace pointops::cpu::POINTOPS_ISA
