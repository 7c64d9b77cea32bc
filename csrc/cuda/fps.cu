// Farthest point sampling: a block per cloud, and one barrier per pick.
//
// The three kernels differ only in where they keep the points' gaps, and in how many they touch for each
// pick. Where picks are many, rounds (fps_rounds.h) go first, and usually leave FpsPruned none to make.
#include <string>

#include "cuda/columns.h"
#include "cuda/fps_rounds.h"
#include "cuda/launch.h"
#include "cuda/ops.h"
#include "cuda/tree.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

constexpr int kMostInRegisters = 8192;

// The largest gap that a thread has seen. It must see indices in rising order, to keep the lowest of a tie.
template <class T>
struct Farthest {
  T gap = -1;
  int index = kNoIndex;

  POINTOPS_DEVICE void consider(T other, int i) {
    if (other > gap) gap = other, index = i;
  }
  POINTOPS_DEVICE Key<T> key() const { return gap_key(gap, index); }
};

// The smallest of the warps' keys. Calls alternate between two sets of slots: a warp can only be writing to
// the set that others still read after passing the barrier in between, which they have not reached.
template <class T, int kThreads>
class BlockMin {
 public:
  POINTOPS_DEVICE Key<T> operator()(Key<T> of_warp) {
    if constexpr (kWarps == 1) {
      return of_warp;
    } else {
      Key<T>(&slots)[kWarps] = shared<Slots>().sets[set_ ^= 1];
      if (lane() == 0) slots[warp_in_block()] = of_warp;
      sync_block();
      return warp_min(slots[lane() % kWarps]);
    }
  }

 private:
  static constexpr int kWarps = kThreads / kWarp;
  struct alignas(16) Slots {
    Key<T> sets[2][kWarps];
  };
  int set_ = 0;
};

template <class T>
struct Cloud {
  const T* points;
  int size;
  int64_t dim;

  POINTOPS_DEVICE explicit Cloud(const Clouds& clouds)
      : points(clouds.cloud<T>(block_in_grid())), size(clouds.length(block_in_grid())), dim(clouds.dim) {}
  POINTOPS_DEVICE Point<T> point(int i) const { return Point<T>::load(points, i, dim); }
  POINTOPS_DEVICE PointView<T> view(int i) const { return PointView<T>::load(points, i, dim); }
};

// The picks that rounds have made in a cloud, in order. Every thread of the block keeps the same copy.
template <class T>
class EarlyPicks {
 public:
  POINTOPS_DEVICE EarlyPicks(const Key<T>* picks, int size) : picks_(picks), left_(size) { look(); }

  // Calls `write(i, index)`, in one thread each, for up to `most` that precede `key`. Returns how many.
  template <class Write>
  POINTOPS_DEVICE int take_before(const Key<T>& key, int most, Write write) {
    if (!(first_ < key)) return 0;
    const auto precedes = [&](int64_t i) { return picks_[i] < key; };
    most = smaller(most, left_);
    int64_t bound = 1;  // doubling first keeps the search short where few precede
    while (bound < most && precedes(bound)) bound *= 2;
    const int count = partition_point(smaller<int64_t>(bound, most), precedes);
    for (int i = thread_in_block(); i < count; i += blockDim.x) write(i, picks_[i].index);
    picks_ += count, left_ -= count;
    look();
    return count;
  }

 private:
  POINTOPS_DEVICE void look() { first_ = left_ > 0 ? *picks_ : Key<T>::none(); }

  const Key<T>* picks_;
  int left_;
  Key<T> first_;
};

struct NoEarlyPicks {
  template <class T, class Write>
  POINTOPS_DEVICE int take_before(const Key<T>&, int, Write) {
    return 0;
  }
};

// The loop over picks. Kernels make one before they fill their registers, which an assertion has to save.
template <class T, int kThreads>
class Sampler {
 public:
  POINTOPS_DEVICE Sampler(const FpsArgs& args, const Cloud<T>& cloud) : args_(args) {
    const int64_t count = args.counts ? args.counts[block_in_grid()] : args.k;
    count_ = require(count >= 0 && count <= args.k, "counts must be between 0 and k") ? count : 0;
    first_ = first_pick(cloud, args.starts ? args.starts[block_in_grid()] : args.start);
  }

  // `update(pick)` lowers the gaps for a new sample, and returns the key of the warp's farthest point.
  // Early picks have lowered the gaps already, and only take their places.
  template <class Update, class Early = NoEarlyPicks>
  POINTOPS_DEVICE void run(Update update, Early early = {}) {
    const int64_t base = args_.points.index_base(block_in_grid());
    int64_t* idx = args_.idx + block_in_grid() * args_.k;
    int taken = 0;
    for (int pick = first_; pick != kNoIndex && taken < count_;) {
      if (thread_in_block() == 0) idx[taken] = base + pick;
      if (++taken < count_) {
        const Key<T> next = block_min_(update(pick));
        taken +=
            early.take_before(next, count_ - taken, [&](int i, int index) { idx[taken + i] = base + index; });
        pick = next.index;
      }
    }
    for (int64_t i = taken + thread_in_block(); i < args_.k; i += kThreads) idx[i] = -1;
  }

 private:
  POINTOPS_DEVICE int first_pick(const Cloud<T>& cloud, int64_t start) {
    if (cloud.size == 0 || !require(start >= 0 && start < cloud.size, "start must be a point of its cloud")) {
      return kNoIndex;
    }
    if (cloud.view(start).finite()) return start;
    int i = thread_in_block();
    while (i < cloud.size && !cloud.view(i).finite()) i += kThreads;
    return block_min_(warp_min(i < cloud.size ? Key<T>{0, i} : Key<T>::none())).index;
  }

  const FpsArgs& args_;
  BlockMin<T, kThreads> block_min_;
  int count_;
  int first_;
};

// Keeps points and gaps in registers. It leaves clouds that do not fit to FpsInMemory.
template <int kBlock, int kPerThread>
struct FpsInRegisters {
  static constexpr int kThreads = kBlock;
  static constexpr int kCapacity = kThreads * kPerThread;
  static constexpr int kStep = 4;  // a short cloud skips each thread's spare points, this many at a time
  FpsArgs args;

  POINTOPS_DEVICE void run() const {
    const Cloud<float> cloud(args.points);
    if (cloud.size > kCapacity) return;
    Sampler<float, kThreads> sampler(args, cloud);
    Point<float> points[kPerThread];
    // Setting one gap to -1 would take two instructions for every point, since registers cannot be indexed.
    // So a point that cannot be picked has gap zero here, and a mask tells it from a duplicate of a sample.
    float gaps[kPerThread];
    unsigned available = 0;
#pragma unroll
    for (int j = 0; j < kPerThread; ++j) {
      const int i = j * kThreads + thread_in_block();
      points[j] = i < cloud.size ? Point<float>::load(cloud.points, i) : Point<float>::absent();
      gaps[j] = points[j].finite() ? INFINITY : 0;
      available |= points[j].finite() << j;
    }
    sampler.run([&](unsigned pick) {
      const auto picked = Point<float>::load(cloud.points, pick);
      available &= ~((static_cast<int>(pick % kThreads) == thread_in_block()) << pick / kThreads);
      Farthest<float> farthest{0, lowest_bit(available)};
#pragma unroll
      for (int j = 0; j < kPerThread; ++j) {
        if (j > 0 && j % kStep == 0 && j * kThreads >= cloud.size) break;
        gaps[j] = fminf(gaps[j], points[j].distance2(picked));
        farthest.consider(gaps[j], j);
      }
      farthest.index = farthest.index * kThreads + thread_in_block();
      return warp_min(available ? farthest.key() : Key<float>::none());
    });
  }
};

// Scans the whole cloud for each pick: any type, dimension and size.
template <class T>
struct FpsInMemory {
  static constexpr int kThreads = 512;
  FpsArgs args;
  int smallest;  // smaller clouds have been sampled already
  Columns<T> columns;
  T* all_gaps;

  POINTOPS_DEVICE void run() const {
    const Cloud<T> cloud(args.points);
    if (cloud.size < smallest) return;
    Sampler<T, kThreads> sampler(args, cloud);
    const int64_t first = args.points.start(block_in_grid());
    T* gaps = all_gaps + first;
    for (int i = thread_in_block(); i < cloud.size; i += kThreads) {
      gaps[i] = cloud.view(i).finite() ? INFINITY : -1;
    }
    sampler.run([&](int pick) {
      Farthest<T> farthest;
      for (int i = thread_in_block(); i < cloud.size; i += kThreads) {
        gaps[i] = i == pick ? T(-1) : fmin(gaps[i], columns.distance2(first + i, cloud.view(pick)));
        farthest.consider(gaps[i], i);
      }
      return warp_min(farthest.key());
    });
  }
};

// Consecutive points of the tree, which a new sample leaves alone unless it is near their box.
template <class T>
struct Region {
  Box<T> box;
  Key<T> farthest;

  POINTOPS_DEVICE void include(const Region& other) {
    box.include(other.box);
    farthest = smaller(farthest, other.farthest);
  }

  // Before the first sample, when every gap is infinite.
  static POINTOPS_DEVICE Region within(const Box<T>& box) {
    return {box, Farthest<T>{box.lowest == kNoIndex ? T(-1) : T(INFINITY), box.lowest}.key()};
  }

  // Each lane has a region. For those that change, the whole warp calls `sweep(lane)` for the new farthest.
  template <class Sweep>
  POINTOPS_DEVICE bool refresh(const Entry<T>& sample, Sweep sweep) {
    const bool reaches = farthest.rank < -to_rank(box.distance2(sample.point));
    const unsigned changing = ballot(reaches || farthest.index == sample.index);
    for (unsigned lanes = changing; lanes; lanes &= lanes - 1) {
      const Key<T> key = sweep(lowest_bit(lanes));
      if (lane() == lowest_bit(lanes)) farthest = key;
    }
    return changing;
  }
};

// Each thread keeps one region in registers, its bucket. Adjacent buckets belong to different warps, since
// they change together. A bucket is one run of the tree's leaves, or in a large cloud several, which then
// have regions of their own in memory.
template <class T>
struct FpsPruned {
  static constexpr int kThreads = 512;
  static constexpr int kRunShift = kWarpShift + (sizeof(T) == 4 ? 3 : 2);
  static constexpr int kLeaves = 1 << (kRunShift - kWarpShift);  // a lane loads from all of them at once
  FpsArgs args;
  Tree<T> tree;
  T* all_gaps;
  Region<T>* all_runs;      // numbered as Tiles
  HeadStart<T> head_start;  // null without rounds

  struct Points {
    const Entry<T>* entries;
    T* gaps;
    Region<T>* runs;
    int size;
    int run_count;
  };

  POINTOPS_DEVICE void run() const {
    const Clouds& clouds = args.points;
    const Cloud<T> cloud(clouds);
    Sampler<T, kThreads> sampler(args, cloud);
    const int64_t b = block_in_grid();
    const Points points{tree.entries + clouds.start(b), all_gaps + clouds.start(b),
                        all_runs + Tiles{clouds, kRunShift}.first(b), cloud.size,
                        static_cast<int>(shift_up(cloud.size, kRunShift))};
    const int runs = divide_up(points.run_count, kThreads);  // in a bucket
    const auto first_run = [&](int owner) { return (owner * (kThreads / kWarp) + warp_in_block()) * runs; };
    Region<T> bucket = prepare(points, first_run(lane()), runs);
    Key<T> of_warp = warp_min(bucket.farthest);
    sync_block();

    const auto update = [&](int pick) {
      const Entry<T> sample{cloud.point(pick), pick};
      const bool changed = bucket.refresh(sample, [&](int owner) {
        return runs == 1 ? sweep(points, first_run(owner), sample)
                         : refresh_runs(points, first_run(owner), runs, sample);
      });
      if (changed) of_warp = warp_min(bucket.farthest);
      return of_warp;
    };
    sampler.run(update, head_start.picks ? EarlyPicks<T>(head_start.picks + clouds.start(b), cloud.size)
                                         : EarlyPicks<T>(nullptr, 0));
  }

  // Sets this thread's share of the gaps and the regions of its runs, and returns its bucket.
  POINTOPS_DEVICE Region<T> prepare(const Points& points, int first, int count) const {
    if (!head_start.picks) {
      for (int i = thread_in_block(); i < points.size; i += kThreads) {
        points.gaps[i] = points.entries[i].index == kNoIndex ? -1 : INFINITY;
      }
    }
    Region<T> bucket = Region<T>::within(Box<T>::empty());
    for (int run = first; run < smaller(first + count, points.run_count); ++run) {
      Region<T> region = Region<T>::within(Box<T>::empty());
#pragma unroll 2
      for (int j = 0; j < kLeaves; ++j) region.include(leaf(run * kLeaves + j));
      points.runs[run] = region;
      bucket.include(region);
    }
    return bucket;
  }

  POINTOPS_DEVICE Region<T> leaf(int i) const {
    const Box<T> box = tree.box(args.points, block_in_grid(), 0, i);
    if (!head_start.picks) return Region<T>::within(box);
    return {box, head_start.leaf_keys[Tiles{args.points, kGroupShift}.first(block_in_grid()) * kWarp + i]};
  }

  static POINTOPS_DEVICE Key<T> refresh_runs(const Points& points, int first, int count,
                                             const Entry<T>& sample) {
    Key<T> best = Key<T>::none();
    for (const int end = smaller(first + count, points.run_count); first < end; first += kWarp) {
      const int run = first + lane();
      Region<T> region = run < end ? points.runs[run] : Region<T>::within(Box<T>::empty());
      region.refresh(sample, [&](int owner) { return sweep(points, first + owner, sample); });
      if (run < end) points.runs[run].farthest = region.farthest;
      best = smaller(best, region.farthest);
    }
    return warp_min(best);
  }

  static POINTOPS_DEVICE Key<T> sweep(const Points& points, int run, const Entry<T>& sample) {
    const int first = (run << kRunShift) + lane();
    const Entry<T>* entries = points.entries + first;
    T* gaps = points.gaps + first;
    Entry<T> loaded[kLeaves] = {};
    T old_gaps[kLeaves];
#pragma unroll
    for (int j = 0; j < kLeaves; ++j) {
      old_gaps[j] = -1;
      if (j * kWarp < points.size - first) loaded[j] = entries[j * kWarp], old_gaps[j] = gaps[j * kWarp];
    }
    Key<T> best = Key<T>::none();
#pragma unroll
    for (int j = 0; j < kLeaves; ++j) {
      const T lowered = fmin(old_gaps[j], loaded[j].point.distance2(sample.point));
      const T gap = loaded[j].index == sample.index ? T(-1) : lowered;
      if (gap < old_gaps[j]) gaps[j * kWarp] = gap;
      best = smaller(best, Farthest<T>{gap, loaded[j].index}.key());
    }
    return warp_min(best);
  }
};

// Runs the first of the kernels that holds `rows`, or else the last.
template <class Body, class... Larger>
void launch_smallest(const Context& context, const FpsArgs& args) {
  if constexpr (sizeof...(Larger) > 0) {
    if (args.points.rows > Body::kCapacity) return launch_smallest<Larger...>(context, args);
  } else {
    static_assert(Body::kCapacity == kMostInRegisters);
  }
  launch_blocks(context, args.points.count, Body{args});
}

bool prefers_tree(const Context& context, const FpsArgs& args) {
  if (args.points.dim > kMaxTreeDim || args.points.rows == 0) return false;
  if (context.algorithm != Algorithm::kAuto) return context.algorithm == Algorithm::kTree;
  return typical_size(args.points) > kMostInRegisters && args.k >= cost::kFewestPicksForTree;
}

// How many rounds to launch: as many as cost a share of what the picks would, one after another. That bounds
// the loss on a cloud whose picks all depend on each other.
int planned_rounds(const Context& context, const FpsArgs& args) {
  const int64_t picks = smaller(args.k, args.points.rows), groups = Tiles{args.points, kGroupShift}.total();
  const double allowed = cost::kFpsShareForRounds * cost::kFpsPick * picks;
  const int64_t affordable = allowed / (cost::kFpsRound + cost::kFpsRoundGroup * groups);
  if (affordable >= cost::kFewestFpsRounds) return smaller(affordable, cost::kMostFpsRounds);
  // A forced tree always has some, so that small tests reach both the rounds and the picks that follow them.
  return context.algorithm == Algorithm::kTree ? smaller(picks / 4, cost::kFewestFpsRounds) : 0;
}

template <class T>
void run_fps(const Context& context, const FpsArgs& args) {
  const Clouds& clouds = args.points;
  if (prefers_tree(context, args)) {
    const int64_t run_count = Tiles{clouds, FpsPruned<T>::kRunShift}.total();
    const auto [gaps, runs] = scratch<T, Region<T>>(context, clouds.total_rows(), run_count);
    const Tree<T> tree = build_tree<T>(context, clouds);
    const int rounds = planned_rounds(context, args);
    const auto head_start = rounds > 0 ? pick_in_rounds(context, args, tree, gaps, rounds) : HeadStart<T>{};
    return launch_blocks(context, clouds.count, FpsPruned<T>{args, tree, gaps, runs, head_start});
  }
  const bool tuned = !context.wide && clouds.dim == 3;
  if (tuned) {
    launch_smallest<FpsInRegisters<32, 8>, FpsInRegisters<128, 8>, FpsInRegisters<256, 16>,
                    FpsInRegisters<512, 16>>(context, args);
    if (clouds.rows <= kMostInRegisters) return;
  }
  const auto [gaps] = scratch<T>(context, clouds.total_rows());
  launch_blocks(context, clouds.count,
                FpsInMemory<T>{args, tuned ? kMostInRegisters + 1 : 0, as_columns<T>(context, clouds), gaps});
}

}  // namespace

void fps(const Context& context, const FpsArgs& args) {
  const Clouds& clouds = args.points;
  if (clouds.count == 0) return;
  const bool known_to_host = !args.starts && !clouds.lengths && !clouds.ptr;
  if (known_to_host && clouds.rows > 0 && (args.start < 0 || args.start >= clouds.rows)) {
    throw std::invalid_argument("start must be between 0 and " + std::to_string(clouds.rows - 1) + ", got " +
                                std::to_string(args.start));
  }
  validate(context, clouds);
  (context.wide ? run_fps<double> : run_fps<float>)(context, args);
}

}  // namespace pointops::cuda
