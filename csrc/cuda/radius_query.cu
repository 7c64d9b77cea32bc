// Every point in each query's ball. A warp per query counts them, and in a second pass lists them as keys.
// Sorting the keys puts each list in order of index. Nothing is shared between warps.
#include "cuda/launch.h"
#include "cuda/ops.h"
#include "cuda/tree.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

constexpr int kIndexBits = 31;  // a key is the query's row, then the point's position in its cloud

template <class T>
struct FindInBall {
  static constexpr int kThreads = 128;
  Balls balls;
  Tree<T> tree;        // without entries, the cloud is scanned
  int64_t* counts;     // in the first pass
  const int64_t* ptr;  // in the second
  int64_t* keys;

  struct Ball {
    int64_t row, cloud;
    int size;  // of the cloud
    int found;
  };

  POINTOPS_DEVICE void run() const {
    const int64_t row = warp_in_grid(), dim = balls.query.dim;
    if (row >= balls.query.total_rows()) return;
    const int64_t b = cloud_of_row(balls.query, row);
    Ball ball{row, b, static_cast<int>(balls.points.length(b)), 0};
    const auto query = PointView<T>::load(static_cast<const T*>(balls.query.data), row, dim);
    if (row - balls.query.start(b) < balls.query.length(b) && query.finite()) {
      tree.entries ? descend<kMaxLevels - 1>(ball, Point<T>::load(query.axis, 0, dim), 0) : scan(ball, query);
    }
    if (counts && lane() == 0) counts[row] = ball.found;
  }

  POINTOPS_DEVICE bool near(T dist2) const { return dist2 < T(balls.radius2); }

  // Takes one point from each lane.
  POINTOPS_DEVICE void offer(Ball& ball, bool hit, int index) const {
    const unsigned hits = ballot(hit);
    if (keys && hit) {
      const int64_t at = ptr[ball.row] + ball.found + count_lanes_before(hits);
      if (at < ptr[ball.row + 1]) keys[at] = ball.row << kIndexBits | index;
    }
    ball.found += count_lanes(hits);
  }

  POINTOPS_DEVICE void scan(Ball& ball, const PointView<T>& query) const {
    const T* points = balls.points.cloud<T>(ball.cloud);
    for (int first = 0; first < ball.size; first += kWarp) {
      const int i = first + lane();
      offer(ball, i < ball.size && near(query.distance2(PointView<T>::load(points, i, query.dim))), i);
    }
  }

  // Visits the 32 boxes of this level that `parent` holds. Level -1 is that of the points.
  template <int kLevel>
  POINTOPS_DEVICE void descend(Ball& ball, const Point<T>& query, int parent) const {
    const int i = parent * kWarp + lane();
    if constexpr (kLevel < 0) {
      const Entry<T> entry = i < ball.size ? tree.entries[balls.points.start(ball.cloud) + i]
                                           : Entry<T>{Point<T>::absent(), kNoIndex};
      offer(ball, unsigned(entry.index) < unsigned(ball.size) && near(query.distance2(entry.point)),
            entry.index);
    } else {
      unsigned children = 1;  // above the cloud's top level, the first box holds everything
      if (kLevel <= top_level(ball.size)) {
        children = ballot(near(tree.box(balls.points, ball.cloud, kLevel, i).distance2(query)));
      }
      for (; children; children &= children - 1)
        descend<kLevel - 1>(ball, query, parent * kWarp + lowest_bit(children));
    }
  }
};

// A thread per key.
template <class T>
struct WritePairs {
  static constexpr int kThreads = 256;
  RadiusQueryArgs args;
  const int64_t* keys;

  POINTOPS_DEVICE void run() const {
    const int64_t pair = thread_in_grid();
    if (pair >= args.pairs) return;
    const Clouds &query = args.balls.query, &points = args.balls.points;
    const int64_t row = keys[pair] >> kIndexBits, i = keys[pair] - (row << kIndexBits),
                  b = cloud_of_row(query, row);
    args.idx[pair] = points.index_base(b) + i;
    static_cast<T*>(args.dist2)[pair] = distance2(static_cast<const T*>(query.data) + row * query.dim,
                                                  points.cloud<T>(b) + i * points.dim, points.dim);
  }
};

template <class T>
Tree<T> tree_for(const Context& context, const Balls& balls) {
  const bool by_tree = balls.forest.data && has_tree(balls.points) && context.algorithm != Algorithm::kScan;
  return by_tree ? tree_in<T>(balls.forest, balls.points) : Tree<T>{};
}

template <class T>
void count(const Context& context, const RadiusCountArgs& args) {
  launch_warps(context, args.balls.query.total_rows(),
               FindInBall<T>{args.balls, tree_for<T>(context, args.balls), args.counts, nullptr, nullptr});
}

template <class T>
void list(const Context& context, const RadiusQueryArgs& args) {
  const Tree<T> tree = tree_for<T>(context, args.balls);
  const auto [keys] = scratch<int64_t>(context, args.pairs);
  launch_warps(context, args.balls.query.total_rows(),
               FindInBall<T>{args.balls, tree, nullptr, args.ptr, keys});
  const int64_t* in_order = tree.entries ? context.workspace->sort(keys, args.pairs).keys : keys;
  launch_threads(context, args.pairs, WritePairs<T>{args, in_order});
}

}  // namespace

void radius_count(const Context& context, const RadiusCountArgs& args) {
  if (args.balls.query.total_rows() > UINT32_MAX)
    throw std::length_error("the batch has too many queries; split it");
  validate(context, args.balls.query);
  validate(context, args.balls.points);
  context.wide ? count<double>(context, args) : count<float>(context, args);
}

// The clouds have been through radius_count.
void radius_query(const Context& context, const RadiusQueryArgs& args) {
  if (args.pairs == 0) return;
  context.wide ? list<double>(context, args) : list<float>(context, args);
}

}  // namespace pointops::cuda
