// A warp takes one leaf of the queries' tree, a query in each lane. They lie close together, so they share
// one descent, and each leaf of points is loaded once for all of them.
#include "cuda/launch.h"
#include "cuda/packets.h"
#include "cuda/search_task.h"

namespace pointops::cuda {
namespace {

// A lane's smallest keys, in order. Spare slots come first and hold a key below all, so the last is the
// limit.
template <int kSlots>
struct Sorted {
  Key<float> keys[kSlots];

  POINTOPS_DEVICE Sorted(int k, Key<float> limit) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) keys[slot] = slot < kSlots - k ? Key<float>{-1, 0} : limit;
  }
  POINTOPS_DEVICE Key<float> limit() const { return keys[kSlots - 1]; }
  POINTOPS_DEVICE void insert(Key<float> key) {
    bool enters = key < limit();
#pragma unroll
    for (int slot = kSlots - 1; slot > 0; --slot) {
      const bool passes = key < keys[slot - 1];
      if (enters) keys[slot] = passes ? keys[slot - 1] : key;
      enters = passes;
    }
    if (enters) keys[0] = key;
  }
};

template <int kSlots>
struct SearchPackets {
  static constexpr int kThreads = 64;
  SearchArgs args;
  Tree<float> queries;
  Tree<float> tree;

  // A lane's box among the children of a node. `bound` is none once it has been visited.
  struct Child {
    Key<float> bound;  // of its points' keys, for every query of the packet
    int urgency;       // lower boxes are visited first
  };
  struct Stage {
    Entry<float> leaf[kThreads];
    Child path[kMaxLevels][kThreads];  // no other lane reads it
  };

  POINTOPS_DEVICE void run() const {
    if (warp_in_grid() >= task_count(args, kWarpShift)) return;
    const Task<float> task(args, kWarpShift, warp_in_grid());
    if (task.rows == 0) return;
    const int offset = task.first_row - args.query.start(task.source), k = args.k;
    // The tree does not say where absent queries came from, so the warp marks those among its own rows.
    const bool absent =
        offset + lane() >= args.query.length(task.source) ||
        (lane() < task.rows && !Point<float>::load(task.queries, lane(), args.query.dim).finite());
    for (int slot = 0; absent && lane() < task.rows && slot < k; ++slot)
      task.write(lane(), slot, kNoIndex, 0);

    Entry<float> query{Point<float>::absent(), kNoIndex};
    if (lane() < task.rows) query = queries.entries[task.first_row + lane()];
    // Nothing at the radius comes before this limit, and nothing at all before an absent query's.
    const Key<float> outside{to_rank(task.radius2), 0};
    Sorted<kSlots> best(k, query.index == kNoIndex ? Key<float>{-1, 0} : outside);
    const int live = count_lanes(ballot(query.index != kNoIndex));
    if (live > 0 && task.size > 0) descend(task, query.point, live, best);
    if (query.index == kNoIndex) return;

    Key<float> spare = Key<float>::none();
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      if (slot < kSlots - k) continue;
      const Key<float> key = best.keys[slot] < outside ? best.keys[slot] : spare;
      if (slot == kSlots - k && args.pad_first) spare = key;
      task.write(query.index - offset, slot - (kSlots - k), key.index, from_rank(key.rank));
    }
  }

  POINTOPS_DEVICE void descend(const Task<float>& task, const Point<float>& query, int live,
                               Sorted<kSlots>& best) const {
    const Box<float> packet = queries.boxes[0][warp_in_grid()];
    Point<float> middle;
#pragma unroll
    for (int d = 0; d < 3; ++d) middle.axis[d] = from_lane(query.axis[d], live / 2);
    const int top = top_level(task.size);
    int level = top, parent = 0;
    const Box<float>* boxes;
    const auto find_boxes = [&] {
      boxes = tree.boxes[level] + Tiles{args.points, level_shift(level)}.first(task.source) + parent * kWarp;
    };
    const auto open = [&]() -> Child {
      find_boxes();
      if (parent * kWarp + lane() > (task.size - 1) >> level_shift(level)) return {Key<float>::none(), 0};
      const Box<float> box = boxes[lane()];
      return {{to_rank(box_distance2(packet, box)), box.lowest}, to_rank(box.distance2(middle))};
    };
    Key<float> reach = farthest(best.limit());
    for (Child mine = open();;) {
      const Key<float> next =
          warp_min(mine.bound < reach ? Key<float>{mine.urgency, mine.bound.index} : Key<float>::none());
      if (!next.found()) {
        if (level == top) return;
        mine = shared<Stage>().path[++level][thread_in_block()];
        parent >>= kWarpShift;
        find_boxes();
        continue;
      }
      const int owner = lowest_bit(ballot(mine.bound.index == next.index));  // boxes share no point
      if (lane() == owner) mine.bound = Key<float>::none();
      const Box<float> box = boxes[owner];
      if (!ballot(Key<float>{to_rank(box.distance2(query)), box.lowest} < best.limit())) continue;
      if (level > 0) {
        shared<Stage>().path[level--][thread_in_block()] = mine;
        parent = parent * kWarp + owner;
        mine = open();
      } else {
        compare_leaf(task, parent * kWarp + owner, query, best);
        reach = farthest(best.limit());
      }
    }
  }

  static POINTOPS_DEVICE Key<float> farthest(Key<float> key) {
    const Key<float> opposite = warp_min(Key<float>{-key.rank, -key.index});
    return {-opposite.rank, -opposite.index};
  }

  POINTOPS_DEVICE void compare_leaf(const Task<float>& task, int number, const Point<float>& query,
                                    Sorted<kSlots>& best) const {
    Entry<float>* leaf = shared<Stage>().leaf + warp_in_block() * kWarp;
    const int i = number * kWarp + lane();
    sync_warp();
    leaf[lane()] =
        i < task.size ? tree.entries[task.first_point + i] : Entry<float>{Point<float>::absent(), kNoIndex};
    sync_warp();
    // Lanes want different points. So each first notes its own, and then all insert theirs side by side.
    const float limit = from_rank(best.limit().rank);  // NaN for an absent query
    unsigned wanted = 0;
#pragma unroll
    for (int j = 0; j < kWarp; ++j) {
      if (query.distance2(leaf[j].point) <= limit) wanted |= 1u << j;
    }
    for (; wanted; wanted &= wanted - 1) {
      const Entry<float> entry = leaf[lowest_bit(wanted)];
      best.insert({to_rank(query.distance2(entry.point)), entry.index});
    }
  }
};

template <int kSlots, int... kLarger>
void launch_shortest(const Context& context, const SearchArgs& args, const Tree<float>& queries,
                     const Tree<float>& points) {
  if constexpr (sizeof...(kLarger) > 0) {
    if (args.k > kSlots) return launch_shortest<kLarger...>(context, args, queries, points);
  }
  launch_warps(context, task_count(args, kWarpShift), SearchPackets<kSlots>{args, queries, points});
}

}  // namespace

void search_packets(const Context& context, const SearchArgs& args, const Tree<float>& queries,
                    const Tree<float>& points) {
  launch_shortest<1, 4, 8, 16, kMostInPacket>(context, args, queries, points);
}

}  // namespace pointops::cuda
