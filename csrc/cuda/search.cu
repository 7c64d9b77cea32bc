// kNN, ball query and tube query.
#include "cuda/best_keys.h"
#include "cuda/columns.h"
#include "cuda/launch.h"
#include "cuda/ops.h"
#include "cuda/packets.h"
#include "cuda/search_task.h"
#include "cuda/tree.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

// Writes the result of a task of one query. `visit(query, best)` offers every point that `best` may want.
// Each round finds the next 32 neighbours, so any k works in the same few registers.
template <class P, class T, class Visit>
POINTOPS_DEVICE void select(const Task<T>& task, int64_t dim, Visit visit) {
  const P query = P::load(task.queries, 0, dim);
  const int k = task.args.k;
  bool more = task.live > 0 && query.finite();
  Key<T> after{-1, 0}, spare = Key<T>::none();
  for (int done = 0; done < k; done += kWarp) {
    const int count = smaller(k - done, +kWarp);
    BestKeys<T> best(count, after);
    if (more) visit(query, best);
    if (done == 0 && task.args.pad_first) spare = from_lane(best.mine(), 0);
    const Key<T> key = best.mine().found() ? best.mine() : spare;
    if (lane() < count) {
      const bool unmeasured = task.args.by_index && unsigned(key.index) < unsigned(task.size);
      task.write(0, done + lane(), key.index,
                 unmeasured ? query.distance2(P::load(task.points, key.index, dim)) : from_rank(key.rank));
    }
    after = best.limit();
    more = after.found();
  }
}

// A warp per query scans the cloud. kDim is 3, or 0 for any dimension.
template <class T, int kDim, class Metric = SquaredEuclidean>
struct ScanByWarp {
  static constexpr int kThreads = 128;
  using P = std::conditional_t<kDim == 3, Point<T>, PointView<T>>;
  SearchArgs args;
  Columns<T> columns;  // only for any dimension

  POINTOPS_DEVICE void run() const {
    if (warp_in_grid() >= task_count(args, 0)) return;
    const Task<T> task(args, 0, warp_in_grid());
    if (task.rows == 0) return;
    select<P>(task, kDim ? kDim : args.points.dim, [&](const P& query, BestKeys<T>& best) {
      const auto key = [&](int i) { return task.key(i < task.size ? distance2(task, query, i) : T(NAN), i); };
      if (kDim == 3 && args.k == 1) {  // the lanes need not confer until the end
        Key<T> nearest = Key<T>::none();
#pragma unroll 4
        for (int i = lane(); i < task.size; i += kWarp) nearest = smaller(nearest, key(i));
        nearest = warp_min(nearest);
        return best.offer(lane() == 0 ? nearest : Key<T>::none());
      }
      for (int first = 0; first < task.size; first += kWarp) {
        best.offer(key(first + lane()));
        if (args.by_index && best.limit().found()) break;
      }
    });
  }

  POINTOPS_DEVICE T distance2(const Task<T>& task, const P& query, int i) const {
    if constexpr (kDim == 3) {
      return query.distance2(P::load(task.points, i), Metric{});
    } else {
      return columns.distance2(task.first_point + i, query, Metric{});
    }
  }
};

// A warp per query descends the tree, most promising box first. The key of a box is a lower bound of the keys
// of its points, so this serves both orders.
template <class T, class Metric>
struct SearchTree {
  static constexpr int kThreads = 128;
  SearchArgs args;
  Tree<T> tree;

  // Each lane's box on each level of the path, until it is visited. No other lane reads it.
  struct Path {
    Key<T> waiting[kMaxLevels][kThreads];
  };

  POINTOPS_DEVICE void run() const {
    if (warp_in_grid() >= task_count(args, 0)) return;
    const Task<T> task(args, 0, warp_in_grid());
    if (task.rows == 0) return;
    select<Point<T>>(task, args.points.dim,
                     [&](const Point<T>& query, BestKeys<T>& best) { descend(task, query, best); });
  }

  POINTOPS_DEVICE void descend(const Task<T>& task, const Point<T>& query, BestKeys<T>& best) const {
    const Entry<T>* entries = tree.entries + args.points.start(task.source);
    const int top = top_level(task.size);
    int level = top, parent = 0;
    const auto bound = [&] {
      const Box<T> box = tree.box(args.points, task.source, level, parent * kWarp + lane());
      return task.key(box.distance2(query, Metric{}), box.lowest);
    };
    for (Key<T> mine = bound();;) {
      const Key<T> next = warp_min(mine);
      if (!(next < best.limit())) {
        if (level == top) return;
        mine = shared<Path>().waiting[++level][thread_in_block()];
        parent >>= kWarpShift;
        continue;
      }
      const bool chosen = mine.index == next.index;  // boxes share no point, so this is one lane
      const int child = parent * kWarp + lowest_bit(ballot(chosen));
      if (chosen) mine = Key<T>::none();
      if (level == 0) {
        const int i = child * kWarp + lane();
        const Entry<T> entry = i < task.size ? entries[i] : Entry<T>{Point<T>::absent(), kNoIndex};
        best.offer(task.key(query.distance2(entry.point, Metric{}), entry.index));
      } else {
        shared<Path>().waiting[level--][thread_in_block()] = mine;
        parent = child;
        mine = bound();
      }
    }
  }
};

// The first k points in a ball. A warp takes several queries, so that each point it loads is used several
// times, and a ballot gives the hits their slots.
struct FirstInBall {
  static constexpr int kThreads = 128;
  static constexpr int kShift = 2;
  static constexpr int kQueries = 1 << kShift;
  SearchArgs args;

  POINTOPS_DEVICE void run() const {
    if (warp_in_grid() >= task_count(args, kShift)) return;
    const Task<float> task(args, kShift, warp_in_grid());
    const int k = args.k;
    Point<float> queries[kQueries];
    float radius2[kQueries];  // zero once a ball is full
    int found[kQueries], first_hit[kQueries];
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      queries[q] = task.query_or_absent(q);
      radius2[q] = task.radius2, found[q] = 0, first_hit[q] = kNoIndex;
    }
    for (int first = 0, open = task.live; first < task.size && open > 0; first += kWarp) {
      const int i = first + lane();
      const auto point = i < task.size ? Point<float>::load(task.points, i) : Point<float>::absent();
#pragma unroll
      for (int q = 0; q < kQueries; ++q) {
        const float dist2 = queries[q].distance2(point);
        const bool hit = dist2 < radius2[q];
        const unsigned hits = ballot(hit);
        if (!hits) continue;
        const int slot = found[q] + count_lanes_before(hits);
        if (hit && slot < k) task.write(q, slot, i, dist2);
        first_hit[q] = smaller(first_hit[q], first + lowest_bit(hits));
        found[q] += count_lanes(hits);
        if (found[q] >= k) radius2[q] = 0, --open;
      }
    }
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      if (q >= task.rows) break;
      const int spare = args.pad_first ? first_hit[q] : kNoIndex;
      const float dist2 =
          spare == kNoIndex ? 0 : queries[q].distance2(Point<float>::load(task.points, spare));
      for (int slot = found[q] + lane(); slot < k; slot += kWarp) task.write(q, slot, spare, dist2);
    }
  }
};

constexpr int kRun = 8;  // the points whose distances ScanByThread hands over at a time

// The nearest point. The scan notes only the run that holds it, which saves two instructions in eleven.
struct NearestOne {
  static constexpr int kSlots = 1;
  float dist2[1];
  int index[1];

  POINTOPS_DEVICE void take(const float (&run)[kRun], int first) {
    float least = run[0];
#pragma unroll
    for (int j = 1; j < kRun; ++j) least = fminf(least, run[j]);
    if (least < dist2[0]) dist2[0] = least, index[0] = first;
  }
  POINTOPS_DEVICE void finish(const Task<float>& task, const Point<float>& query) {
    if (index[0] == kNoIndex) return;
    int& i = index[0];
    while (i + 1 < task.size && query.distance2(Point<float>::load(task.points, i)) != dist2[0]) ++i;
  }
};

// The nearest few, by insertion.
struct NearestFew {
  static constexpr int kSlots = 4;
  float dist2[kSlots];
  int index[kSlots];

  POINTOPS_DEVICE void take(const float (&run)[kRun], int first) {
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      if (!(run[j] < dist2[kSlots - 1])) continue;
#pragma unroll
      for (int slot = kSlots - 1; slot >= 0; --slot) {
        const int before = slot > 0 ? slot - 1 : 0;
        if (slot > 0 && run[j] < dist2[before]) {
          dist2[slot] = dist2[before], index[slot] = index[before];
        } else if (run[j] < dist2[slot]) {
          dist2[slot] = run[j], index[slot] = first + j;
        }
      }
    }
  }
  POINTOPS_DEVICE void finish(const Task<float>&, const Point<float>&) {}
};

constexpr int kThreadTileShift = 8;

// For many queries and a small k: each thread takes two queries, and all read the same staged point at once.
template <class Nearest>
struct ScanByThread {
  static constexpr int kQueries = 2;
  static constexpr int kThreads = (1 << kThreadTileShift) / kQueries;
  static constexpr int kStaged = 1024;
  SearchArgs args;

  struct alignas(16) Stage {
    float coordinates[kStaged * 3];
  };

  POINTOPS_DEVICE void run() const {
    const Task<float> task(args, kThreadTileShift, block_in_grid());
    Point<float> queries[kQueries];
    Nearest nearest[kQueries];
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      queries[q] = task.query_or_absent(q * kThreads + thread_in_block());
#pragma unroll
      for (int slot = 0; slot < Nearest::kSlots; ++slot) {
        nearest[q].dist2[slot] = task.radius2, nearest[q].index[slot] = kNoIndex;
      }
    }
    for (int first = 0; first < task.size && task.live > 0; first += kStaged) {
      const int count = smaller(task.size - first, +kStaged);
      stage(task.points + int64_t{first} * 3, count);
      sync_block();
#pragma unroll 2
      for (int i = 0; i < count; i += kRun) compare_run(queries, nearest, i, first + i);
      sync_block();
    }
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      nearest[q].finish(task, queries[q]);
      write(task, q * kThreads + thread_in_block(), nearest[q]);
    }
  }

  // Completes the last run with absent points.
  static POINTOPS_DEVICE void stage(const float* points, int count) {
    const int end = (count + kRun - 1) / kRun * kRun * 3;
#pragma unroll 8
    for (int i = thread_in_block(); i < end; i += kThreads) {
      shared<Stage>().coordinates[i] = i < count * 3 ? points[i] : NAN;
    }
  }

  static POINTOPS_DEVICE void compare_run(const Point<float> (&queries)[kQueries],
                                          Nearest (&nearest)[kQueries], int staged, int first) {
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      float run[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        run[j] = queries[q].distance2(Point<float>::load(shared<Stage>().coordinates, staged + j));
      }
      nearest[q].take(run, first);
    }
  }

  POINTOPS_DEVICE void write(const Task<float>& task, int row, const Nearest& nearest) const {
#pragma unroll
    for (int slot = 0; slot < Nearest::kSlots; ++slot) {
      if (row >= task.rows || slot >= args.k) return;
      const bool repeats = args.pad_first && nearest.index[slot] == kNoIndex;
      task.write(row, slot, repeats ? nearest.index[0] : nearest.index[slot],
                 repeats ? nearest.dist2[0] : nearest.dist2[slot]);
    }
  }
};

bool is_tuned(const Context& context, const SearchArgs& args) {
  return !context.wide && args.points.dim == 3;
}

// A thread per query needs enough queries to occupy the GPU, in clouds large enough to fill its blocks.
bool scans_by_thread(const Context& context, const SearchArgs& args) {
  const int64_t queries = args.query.total_rows();
  return is_tuned(context, args) && !args.by_index && args.k <= NearestFew::kSlots &&
         queries >= cost::kFewestQueriesByThread && queries >= args.query.count << (kThreadTileShift - 1);
}

// Compares the estimated times of the tree and of a scan that takes `per_pair`.
bool tree_beats_scan(const Context& context, const SearchArgs& args, double per_pair, bool built) {
  if (!has_tree(args.points)) return false;
  if (context.algorithm != Algorithm::kAuto) return context.algorithm == Algorithm::kTree;
  const double queries = args.query.total_rows() * args.pairing.taps, size = typical_size(args.points);
  const double building = built ? 0 : cost::kTreeSorts + args.points.total_rows() * cost::kTreePoint;
  return size * larger(queries * per_pair, cost::kLoneScanPoint) > building + queries * cost::kTreeQuery;
}

bool prefers_tree(const Context& context, const SearchArgs& args, bool built = false) {
  const bool shares_loads = scans_by_thread(context, args) || (is_tuned(context, args) && args.by_index);
  return tree_beats_scan(context, args, shares_loads ? cost::kSharedScanPair : cost::kScanPair, built);
}

bool is_self(const SearchArgs& args) {
  const Clouds &a = args.query, &b = args.points;
  return a.data == b.data && a.rows == b.rows && a.lengths == b.lengths && a.ptr == b.ptr;
}

// Packets need a tree of the queries too. It is there if `sorted`, and otherwise only very many repay it.
bool prefers_packets(const Context& context, const SearchArgs& args, bool sorted = false) {
  if (context.wide || args.by_index || args.pairing.frames || args.k > kMostInPacket) return false;
  const int64_t queries = args.query.total_rows();
  if (sorted || is_self(args)) {
    return context.algorithm == Algorithm::kTree || queries >= cost::kFewestQueriesForPackets;
  }
  return queries >= cost::kFewestQueriesForOwnTree &&
         cost::kMostPointsPerPacketQuery * queries >= args.points.total_rows();
}

template <class T>
Tree<T> tree_of(const Context& context, const Clouds& points, const Forest& forest) {
  return forest.data ? tree_in<T>(forest, points) : build_tree<T>(context, points);
}

template <class T, class Metric = SquaredEuclidean>
void search_any(const Context& context, const SearchArgs& args, const Forest& forest, bool by_tree) {
  if (by_tree) {
    launch_warps(context, task_count(args, 0),
                 SearchTree<T, Metric>{args, tree_of<T>(context, args.points, forest)});
  } else {
    launch_warps(context, task_count(args, 0),
                 ScanByWarp<T, 0, Metric>{args, as_columns<T>(context, args.points)});
  }
}

}  // namespace

static void search_validated(const Context& context, const SearchArgs& args, const Forest& forest = {}) {
  if (args.k == 0 || args.query.total_rows() * args.pairing.taps == 0) return;
  const bool by_tree = prefers_tree(context, args, forest.data != nullptr);
  if (by_tree && prefers_packets(context, args)) {
    const Tree<float> tree = tree_of<float>(context, args.points, forest);
    return search_packets(context, args, is_self(args) ? tree : build_tree<float>(context, args.query), tree);
  }
  if (by_tree || !is_tuned(context, args)) {
    (context.wide ? search_any<double> : search_any<float>)(context, args, forest, by_tree);
  } else if (args.by_index) {
    launch_warps(context, task_count(args, FirstInBall::kShift), FirstInBall{args});
  } else if (!scans_by_thread(context, args)) {
    launch_warps(context, task_count(args, 0), ScanByWarp<float, 3>{args, {}});
  } else if (args.k == 1) {
    launch_blocks(context, task_count(args, kThreadTileShift), ScanByThread<NearestOne>{args});
  } else {
    launch_blocks(context, task_count(args, kThreadTileShift), ScanByThread<NearestFew>{args});
  }
}

void search_both_ways(const Context& context, const SearchArgs& there, const SearchArgs& back) {
  const auto by_packets = [&](const SearchArgs& args) {
    return prefers_tree(context, args) && prefers_packets(context, args, true);
  };
  if (!by_packets(there) || !by_packets(back)) {
    search_validated(context, there);
    return search_validated(context, back);
  }
  const Tree<float> x = build_tree<float>(context, there.query), y = build_tree<float>(context, there.points);
  search_packets(context, there, x, y);
  search_packets(context, back, y, x);
}

void search_forest(const Context& context, const SearchForestArgs& args) {
  validate(context, args.search.query);
  validate(context, args.search.points);
  validate(context, args.search.pairing);
  search_validated(context, args.search, args.forest);
}

void search(const Context& context, const SearchArgs& args) { search_forest(context, {args, Forest{}}); }

void manhattan_search(const Context& context, const SearchArgs& args) {
  validate(context, args.query);
  validate(context, args.points);
  if (args.k == 0 || args.query.total_rows() == 0) return;
  const auto run = context.wide ? search_any<double, Manhattan> : search_any<float, Manhattan>;
  run(context, args, Forest{}, tree_beats_scan(context, args, cost::kScanPair, false));
}

}  // namespace pointops::cuda
