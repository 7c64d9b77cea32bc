// Exact farthest point sampling in parallel rounds.
//
// A point's ball holds the points whose squared distance from it is less than its gap. In a round, the
// farthest point of each leaf wins if no point in its ball has an earlier key. Each winner is recorded with
// its key, and lowers the gaps in its ball and nowhere else.
//
// Why that is exact: a pick that lowers a point's gap before its turn lies in its ball and has an earlier
// key. Gaps only shrink, so a winner will never meet one, and its key is final. When its turn comes no gap is
// larger than its own, so it changes nothing outside its ball; keeping to the ball spares the points whose
// turn comes first. Keys rise from turn to turn, so sorting the winners restores their order.
//
// Why there is no race: a round is two launches on one stream, and in neither does a block read what
// another block writes.
//
//                  writes, for its own group only           reads, of other groups
//   ChooseWinners  winners, winning_leaves, records         gaps, leaf_keys, group_keys
//   LowerGaps      gaps, leaf_keys, group_keys, records     winners, winning_leaves
//
// Each round reads a Progress of its own, which the round before fills by integer atomics, in any order.
// Within a block, a gap or a record is written by the one thread that has its point, and lanes exchange
// values only by shuffles and votes. There is one barrier: before it, warps read their leaf_keys and write
// shared memory, and after it the first warp reads shared memory and writes leaf_keys.
//
// The host cannot know how many rounds a cloud needs, so it launches a fixed number. Those that are not
// needed return at once, and if they are too few, fps.cu makes the remaining picks one after another.
#include "cuda/fps_rounds.h"
#include "cuda/launch.h"

namespace pointops::cuda {
namespace {

constexpr int kGroupSize = 1 << kGroupShift;

// Orders gaps as positive integers, so that zeroed memory can mean "none".
template <class T>
POINTOPS_DEVICE long long height(const Key<T>& key) {
  return key.found() ? 1 - static_cast<long long>(key.rank) : 0;
}

// A cloud before a round. All zeros mean that it is finished, so a round that does nothing passes that on.
// It only saves work: no result depends on when the rounds stop.
struct Progress {
  long long top;  // the height of the largest gap
  int settled;    // how many picks are known to precede every point that is left
};

template <class T>
struct alignas(16) Ball {
  Point<T> center;
  T gap;

  POINTOPS_DEVICE bool holds(const Point<T>& point) const { return point.distance2(center) < gap; }
  POINTOPS_DEVICE bool meets(const Box<T>& box) const { return box.distance2(center) < gap; }
};

// Groups are numbered as Tiles, and leaves as 32 for each group.
template <class T>
struct State {
  FpsArgs args;
  Tree<T> tree;
  T* gaps;
  int64_t* records;  // for each row of the input, minus the height at which it was picked, or zero
  Key<T>* leaf_keys;
  Key<T>* group_keys;
  Ball<T>* winners;          // for each leaf; set only if it is winning
  unsigned* winning_leaves;  // for each group, a bit for each leaf
};

// A block has a group, a warp a leaf and a thread a point. This is the block's view of its cloud, within
// which it counts places, leaves and groups.
template <class T>
struct Group {
  const State<T>& state;
  Tile tile;
  int size;
  int64_t first_row;
  int64_t first_group;

  POINTOPS_DEVICE explicit Group(const State<T>& state)
      : state(state),
        tile(Tiles{state.args.points, kGroupShift}[block_in_grid()]),
        size(state.args.points.length(tile.cloud)),
        first_row(state.args.points.start(tile.cloud)),
        first_group(block_in_grid() - (tile.offset >> kGroupShift)) {}

  // These two are the same for all threads of a block, so it may return on them before its barrier.
  POINTOPS_DEVICE bool empty() const { return tile.offset >= size; }
  POINTOPS_DEVICE bool finished(const Progress* progress) const {
    const int64_t count = state.args.counts ? state.args.counts[tile.cloud] : state.args.k;
    return progress[tile.cloud].top == 0 || progress[tile.cloud].settled + 1 >= count;
  }

  POINTOPS_DEVICE int own_place() const { return tile.offset + thread_in_block(); }
  POINTOPS_DEVICE Entry<T> entry(int place) const {
    return place < size ? state.tree.entries[first_row + place] : Entry<T>{Point<T>::absent(), kNoIndex};
  }
  POINTOPS_DEVICE T gap(int place) const { return place < size ? state.gaps[first_row + place] : T(-1); }
  POINTOPS_DEVICE int64_t leaf_in_batch(int leaf) const { return first_group * kWarp + leaf; }

  // Above the top of a small cloud's tree there is one box, which holds everything.
  POINTOPS_DEVICE Box<T> box(int level, int i) const {
    if (level == 0 || size > 1 << level_shift(level)) {
      return state.tree.box(state.args.points, tile.cloud, level, i);
    }
    const Box<T> none = Box<T>::empty();
    return i == 0 ? Box<T>{none.high, none.low, 0} : none;
  }

  // Calls `visit(group)`, with the whole warp, until it returns true. Each lane tests a box of its own with
  // `near(box)` and a group with `wanted(group)`; then the warp tests those that pass with `confirm(level,
  // i)`.
  template <class Near, class Wanted, class Confirm, class Visit>
  POINTOPS_DEVICE bool any_group(Near near, Wanted wanted, Confirm confirm, Visit visit) const {
    for (int first = 0; first < shift_up(size, level_shift(2)); first += kWarp) {
      for (unsigned parents = ballot(near(box(2, first + lane()))); parents; parents &= parents - 1) {
        const int parent = first + lowest_bit(parents), child = parent * kWarp + lane();
        if (!confirm(2, parent)) continue;
        for (unsigned groups = ballot(near(box(1, child)) && wanted(child)); groups; groups &= groups - 1) {
          const int group = parent * kWarp + lowest_bit(groups);
          if (confirm(1, group) && visit(group)) return true;
        }
      }
    }
    return false;
  }

  // Stores the threads' gaps, the keys of the leaves and the group, and the group's part of the progress.
  POINTOPS_DEVICE void publish(T gap, int index, bool settled, Progress* next) const {
    struct Leaves {
      Key<T> keys[kWarp];
      int settled[kWarp];
    };
    Leaves& leaves = shared<Leaves>();
    if (own_place() < size) state.gaps[first_row + own_place()] = gap;
    const Key<T> of_leaf = warp_min(gap_key(gap, index));
    const int settled_in_leaf = count_lanes(ballot(settled));
    if (lane() == 0)
      leaves.keys[warp_in_block()] = of_leaf, leaves.settled[warp_in_block()] = settled_in_leaf;
    sync_block();
    if (warp_in_block() > 0) return;
    state.leaf_keys[block_in_grid() * kWarp + lane()] = leaves.keys[lane()];
    const Key<T> of_group = warp_min(leaves.keys[lane()]);
    const int settled_in_group = warp_sum(leaves.settled[lane()]);
    if (lane() > 0) return;
    state.group_keys[block_in_grid()] = of_group;
    atomicMax(&next[tile.cloud].top, height(of_group));
    atomicAdd(&next[tile.cloud].settled, settled_in_group);
  }
};

// Sets every gap from the first sample.
template <class T>
struct StartGaps {
  static constexpr int kThreads = kGroupSize;
  State<T> state;
  Progress* next;

  POINTOPS_DEVICE void run() const {
    const Group<T> group(state);
    if (group.empty()) return;
    const Entry<T> own = group.entry(group.own_place());
    const int first = first_pick(group);
    const bool open = own.index != kNoIndex && own.index != first;
    group.publish(open ? own.point.distance2(point(group, first)) : T(-1), own.index, false, next);
  }

  // The start if it is finite, or else the first point that is. fps.cu reports a start out of range.
  POINTOPS_DEVICE int first_pick(const Group<T>& group) const {
    const int64_t b = group.tile.cloud, start = state.args.starts ? state.args.starts[b] : state.args.start;
    if (start >= 0 && start < group.size && point(group, start).finite()) return start;
    return warp_min(state.tree.box(state.args.points, b, top_level(group.size), lane()).lowest);
  }

  POINTOPS_DEVICE Point<T> point(const Group<T>& group, int index) const {
    const Clouds& clouds = state.args.points;
    return Point<T>::load(clouds.cloud<T>(group.tile.cloud), index, clouds.dim);
  }
};

template <class T>
struct ChooseWinners {
  static constexpr int kThreads = kGroupSize;
  State<T> state;
  const Progress* progress;

  POINTOPS_DEVICE void run() const {
    const Group<T> group(state);
    if (group.empty() || group.finished(progress)) return;
    struct Leaves {
      bool winning[kWarp];
    };
    Leaves& leaves = shared<Leaves>();
    const bool winning = try_leaf(group);
    if (lane() == 0) leaves.winning[warp_in_block()] = winning;
    sync_block();
    if (warp_in_block() > 0) return;
    const unsigned winning_leaves = ballot(leaves.winning[lane()]);
    if (lane() == 0) state.winning_leaves[block_in_grid()] = winning_leaves;
  }

  // Records the farthest point of the warp's leaf if it wins.
  POINTOPS_DEVICE bool try_leaf(const Group<T>& group) const {
    const Key<T> key = state.leaf_keys[warp_in_grid()];
    if (!key.found()) return false;
    const int owner = lowest_bit(ballot(group.entry(group.own_place()).index == key.index));
    const Ball<T> ball{group.entry(group.own_place() - lane() + owner).point, from_rank(-key.rank)};
    if (may_be_preceded(group, ball, key)) return false;
    if (lane() == owner) {
      state.winners[warp_in_grid()] = ball;
      state.records[group.first_row + key.index] = -height(key);
    }
    return true;
  }

  // Whether a point in the ball has an earlier key, or it would take too long to rule that out. The limit
  // keeps a round cheap among points that the tree cannot tell apart. The cloud's first key has no rival to
  // visit, so it always wins.
  POINTOPS_DEVICE bool may_be_preceded(const Group<T>& group, const Ball<T>& ball, const Key<T>& key) const {
    int visits = 0;
    const auto in_group = [&](int other) {
      if (++visits > cost::kMostFpsVisits) return true;
      const int leaf = other * kWarp + lane();
      const bool suspect = state.leaf_keys[group.leaf_in_batch(leaf)] < key && ball.meets(group.box(0, leaf));
      for (unsigned leaves = ballot(suspect); leaves; leaves &= leaves - 1) {
        if (++visits > cost::kMostFpsVisits) return true;
        const int place = (other * kWarp + lowest_bit(leaves)) * kWarp + lane();
        const Entry<T> entry = group.entry(place);
        if (ballot(gap_key(group.gap(place), entry.index) < key && ball.holds(entry.point))) return true;
      }
      return false;
    };
    return group.any_group([&](const Box<T>& box) { return ball.meets(box); },
                           [&](int other) { return state.group_keys[group.first_group + other] < key; },
                           [](int, int) { return true; }, in_group);
  }
};

// Each leaf seeks the winners that reach it, rather than each winner its leaves. So the few huge balls of the
// first rounds are spread over the GPU, and no gap needs an atomic.
template <class T>
struct LowerGaps {
  static constexpr int kThreads = kGroupSize;
  State<T> state;
  const Progress* progress;
  Progress* next;

  POINTOPS_DEVICE void run() const {
    const Group<T> group(state);
    if (group.empty() || group.finished(progress)) return;
    const Entry<T> entry = group.entry(group.own_place());
    Ball<T> own{entry.point, group.gap(group.own_place())};
    lower(group, own);
    bool settled = false;
    if (entry.index != kNoIndex && own.gap <= 0) {
      // A winner has just lowered its own gap to zero. For any other point, such a gap is its final one.
      int64_t& record = state.records[group.first_row + entry.index];
      if (own.gap == 0 && record == 0) record = -height(gap_key(own.gap, entry.index));
      settled = -record > progress[group.tile.cloud].top;
      own.gap = -1;
    }
    group.publish(own.gap, entry.index, settled, next);
  }

  POINTOPS_DEVICE void lower(const Group<T>& group, Ball<T>& own) const {
    const Key<T> farthest = state.leaf_keys[warp_in_grid()];  // rewritten only after the block's barrier
    if (!farthest.found()) return;
    const T largest_gap = from_rank(-farthest.rank);
    const Box<T> leaf_box = group.box(0, group.own_place() >> kWarpShift);
    const auto apply_winners = [&](int other) {
      const Ball<T>* winners = state.winners + group.leaf_in_batch(other * kWarp);
      const bool winning = state.winning_leaves[group.first_group + other] >> lane() & 1;
      for (unsigned near = ballot(winning && winners[lane()].meets(leaf_box)); near; near &= near - 1) {
        const Ball<T> winner = winners[lowest_bit(near)];
        const T dist2 = own.center.distance2(winner.center);
        if (dist2 < winner.gap && dist2 < own.gap) own.gap = dist2;
      }
      return false;
    };
    // Where the curve jumps, a leaf's box spans much that none of its points is near. So they confirm.
    group.any_group([&](const Box<T>& box) { return box_distance2(leaf_box, box) < largest_gap; },
                    [&](int other) { return state.winning_leaves[group.first_group + other] != 0; },
                    [&](int level, int i) { return ballot(own.meets(group.box(level, i))) != 0; },
                    apply_winners);
  }
};

// The keys of a second stable sort, which takes a batch's sorted records back to their clouds.
struct CloudsOfRecords {
  static constexpr int kThreads = 256;
  Clouds clouds;
  const int64_t* rows;
  int64_t* keys;

  POINTOPS_DEVICE void run() const {
    const int64_t i = thread_in_grid();
    if (i < clouds.total_rows()) keys[i] = cloud_of_row(clouds, rows[i]);
  }
};

template <class T>
struct ListPicks {
  static constexpr int kThreads = 256;
  Clouds clouds;
  Workspace::Sorted records;
  const int64_t* by_cloud;  // null for one cloud
  Key<T>* picks;

  POINTOPS_DEVICE void run() const {
    const int64_t i = thread_in_grid();
    if (i >= clouds.total_rows()) return;
    const int64_t from = by_cloud ? by_cloud[i] : i, record = records.keys[from];
    Key<T> key = Key<T>::none();
    if (record != 0)
      key.rank = record + 1, key.index = records.order[from] - clouds.start(cloud_of_row(clouds, i));
    picks[i] = key;
  }
};

// Records are in the order of the input and the sort is stable, so ties go to the lowest index.
template <class T>
void sort_picks(const Context& context, const Clouds& clouds, int64_t* records, Key<T>* picks) {
  const int64_t rows = clouds.total_rows();
  const Workspace::Sorted sorted = context.workspace->sort(records, rows);
  const int64_t* by_cloud = nullptr;
  if (clouds.count > 1) {
    launch_threads(context, rows, CloudsOfRecords{clouds, sorted.order, records});
    by_cloud = context.workspace->sort(records, rows).order;
  }
  launch_threads(context, rows, ListPicks<T>{clouds, sorted, by_cloud, picks});
}

}  // namespace

template <class T>
HeadStart<T> pick_in_rounds(const Context& context, const FpsArgs& args, const Tree<T>& tree, T* gaps,
                            int rounds) {
  const Clouds& clouds = args.points;
  const int64_t rows = clouds.total_rows(), groups = Tiles{clouds, kGroupShift}.total();
  const int64_t leaves = groups * kWarp, progress_size = (rounds + 1) * clouds.count;
  const auto [records, picks, leaf_keys, group_keys, winners, winning_leaves, progress] =
      scratch<int64_t, Key<T>, Key<T>, Key<T>, Ball<T>, unsigned, Progress>(
          context, rows, rows, leaves, groups, leaves, groups, progress_size);
  fill_zeros(context, records, rows);
  fill_zeros(context, progress, progress_size);
  const State<T> state{args, tree, gaps, records, leaf_keys, group_keys, winners, winning_leaves};
  launch_blocks(context, groups, StartGaps<T>{state, progress});
  for (int round = 0; round < rounds; ++round) {
    Progress* const before = progress + round * clouds.count;
    launch_blocks(context, groups, ChooseWinners<T>{state, before});
    launch_blocks(context, groups, LowerGaps<T>{state, before, before + clouds.count});
  }
  sort_picks(context, clouds, records, picks);
  return {picks, leaf_keys};
}

template HeadStart<float> pick_in_rounds(const Context&, const FpsArgs&, const Tree<float>&, float*, int);
template HeadStart<double> pick_in_rounds(const Context&, const FpsArgs&, const Tree<double>&, double*, int);

}  // namespace pointops::cuda
