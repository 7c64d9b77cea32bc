// The Chamfer distance. A non-finite point makes its term NaN, and an empty cloud makes its mean 0 / 0.
#include "cuda/clouds.h"
#include "cuda/ops.h"
#include "cuda/scatter.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

// Ends a pair, given each lane's share of the sums of its terms.
template <class T>
POINTOPS_DEVICE void write_loss(const ChamferArgs& args, int64_t b, T x_sum, T y_sum) {
  const T loss = warp_sum(x_sum) / args.x.length(b) + warp_sum(y_sum) / args.y.length(b);
  if (lane() == 0) static_cast<T*>(args.loss)[b] = loss;
  if (loss == loss) return;
  for (int i = lane(); i < args.x.capacity(b); i += kWarp) args.x_nearest[args.x.start(b) + i] = -1;
  for (int i = lane(); i < args.y.capacity(b); i += kWarp) args.y_nearest[args.y.start(b) + i] = -1;
}

// Small clouds, such as the patches of a masked autoencoder: a warp does all the work for a pair.
struct ChamferPatches {
  static constexpr int kThreads = 128;
  static constexpr int kCapacity = 128;
  ChamferArgs args;

  struct alignas(16) Staged {
    Point<float> point;
  };
  struct Stage {
    Staged points[kThreads / kWarp][kCapacity];
  };

  POINTOPS_DEVICE void run() const {
    const int64_t b = warp_in_grid();
    if (b >= args.x.count) return;
    const float x_sum = one_way(b, args.x, args.y, args.x_nearest);
    sync_warp();
    write_loss(args, b, x_sum, one_way(b, args.y, args.x, args.y_nearest));
  }

  POINTOPS_DEVICE float one_way(int64_t b, const Clouds& from, const Clouds& to, int64_t* nearest) const {
    Staged(&staged)[kCapacity] = shared<Stage>().points[warp_in_block()];
    const int size = to.length(b);
    for (int j = lane(); j < size; j += kWarp) staged[j].point = Point<float>::load(to.cloud<float>(b), j);
    sync_warp();
    float sum = 0;
    for (int i = lane(); i < from.capacity(b); i += kWarp) {
      int index = -1;
      if (i < from.length(b)) {
        const auto point = Point<float>::load(from.cloud<float>(b), i);
        float least = INFINITY;
#pragma unroll 4
        for (int j = 0; j < size; ++j) {
          const float dist2 = point.distance2(staged[j].point);
          if (dist2 < least) least = dist2, index = j;
        }
        sum += point.finite() ? chamfer_term(least, args.squared) : NAN;
      }
      nearest[from.start(b) + i] = index < 0 ? -1 : to.index_base(b) + index;
    }
    return sum;
  }
};

// Larger clouds are searched, and their terms are summed in two fixed stages: by tile, then by pair.
constexpr int kSumShift = 11;

template <class T>
struct Terms {
  Clouds clouds;
  T* dist2;
  T* sums;  // of each tile

  POINTOPS_INLINE Tiles tiles() const { return {clouds, kSumShift}; }
  POINTOPS_DEVICE T share_of_lane(int64_t b) const {
    T sum = 0;
    for (int64_t i = tiles().first(b) + lane(); i < tiles().first(b + 1); i += kWarp) sum += sums[i];
    return sum;
  }
};

template <class T>
struct SumTiles {
  static constexpr int kThreads = 256;
  Terms<T> sides[2];
  bool squared;

  POINTOPS_DEVICE void run() const {
    const int64_t x_tiles = sides[0].tiles().total();
    const bool second = block_in_grid() >= x_tiles;
    const Terms<T>& terms = sides[second];
    const Clouds& clouds = terms.clouds;
    const int64_t number = block_in_grid() - (second ? x_tiles : 0);
    const Tile tile = terms.tiles()[number];
    const int64_t b = tile.cloud, end = smaller(tile.offset + tile.rows, clouds.length(b));
    T sum = 0;
    for (int64_t i = tile.offset + thread_in_block(); i < end; i += kThreads) {
      const T term = chamfer_term(terms.dist2[clouds.start(b) + i], squared);
      sum += PointView<T>::load(clouds.cloud<T>(b), i, clouds.dim).finite() ? term : T(NAN);
    }
    sum = block_sum<kThreads>(sum);
    if (thread_in_block() == 0) terms.sums[number] = sum;
  }
};

template <class T>
struct SumPairs {
  static constexpr int kThreads = 128;
  ChamferArgs args;
  Terms<T> x;
  Terms<T> y;

  POINTOPS_DEVICE void run() const {
    const int64_t b = warp_in_grid();
    if (b < args.x.count) write_loss(args, b, x.share_of_lane(b), y.share_of_lane(b));
  }
};

SearchArgs nearest(const Clouds& from, const Clouds& to, int64_t* idx, void* dist2) {
  SearchArgs args{};
  args.query = from;
  args.points = to;
  args.pairing.taps = 1;
  args.k = 1;
  args.radius2 = INFINITY;
  args.idx = idx;
  args.dist2 = dist2;
  return args;
}

template <class T>
void search_and_sum(const Context& context, const ChamferArgs& args) {
  const int64_t x_tiles = Tiles{args.x, kSumShift}.total(), y_tiles = Tiles{args.y, kSumShift}.total();
  const auto [x_dist2, y_dist2, x_sums, y_sums] =
      scratch<T, T, T, T>(context, args.x.total_rows(), args.y.total_rows(), x_tiles, y_tiles);
  const Terms<T> x{args.x, x_dist2, x_sums}, y{args.y, y_dist2, y_sums};
  search_both_ways(context, nearest(args.x, args.y, args.x_nearest, x_dist2),
                   nearest(args.y, args.x, args.y_nearest, y_dist2));
  launch_blocks(context, x_tiles + y_tiles, SumTiles<T>{{x, y}, args.squared});
  launch_warps(context, args.x.count, SumPairs<T>{args, x, y});
}

// The gradient of each point's term at its nearest point. At the point itself it is the opposite.
template <class T>
struct Pulls {
  ChamferBackwardArgs args;
  Clouds from;
  Clouds to;
  const int64_t* nearest;

  struct Row {
    int64_t target;
    int64_t own;
    T factor;
  };
  POINTOPS_DEVICE const T* point(const Clouds& clouds, int64_t row) const {
    return static_cast<const T*>(clouds.data) + row * clouds.dim;
  }
  POINTOPS_DEVICE Row prepare(int64_t row) const {
    const int64_t b = cloud_of_row(from, row), index = nearest[row];
    const int64_t base = to.index_base(b);
    if (row - from.start(b) >= from.length(b) || index == -1 ||
        !require(index >= base && index < base + to.length(b), "nearest must be -1 or a point of its pair")) {
      return {-1, row, 0};
    }
    const int64_t target = to.start(b) + index - base;
    const T slope = chamfer_slope(distance2(point(from, row), point(to, target), from.dim), args.squared);
    return {target, row, args.grad_of_pair<T>(b) / from.length(b) * slope};
  }
  POINTOPS_DEVICE T value(const Row& row, int64_t axis) const {
    return row.factor * (point(to, row.target)[axis] - point(from, row.own)[axis]);
  }
};

template <class T>
struct OwnGradients {
  Pulls<T> pulls;
  T* out;

  POINTOPS_DEVICE typename Pulls<T>::Row prepare(int64_t row) const { return pulls.prepare(row); }
  POINTOPS_DEVICE void apply(const typename Pulls<T>::Row& row, int64_t, int64_t axis) const {
    out[row.own * pulls.from.dim + axis] = row.target < 0 ? T(0) : -pulls.value(row, axis);
  }
};

template <class T>
void run_backward(const Context& context, const ChamferBackwardArgs& args) {
  const auto differentiate = [&](const Pulls<T>& own, const Pulls<T>& other, void* grad) {
    if (!grad) return;
    const int64_t rows = own.from.total_rows(), dim = own.from.dim;
    for_each_element(context, rows, dim, OwnGradients<T>{own, static_cast<T*>(grad)});
    scatter_add(context, other, other.from.total_rows(), static_cast<T*>(grad), rows, dim);
  };
  const Pulls<T> x{args, args.x, args.y, args.x_nearest}, y{args, args.y, args.x, args.y_nearest};
  differentiate(x, y, args.grad_x);
  differentiate(y, x, args.grad_y);
}

}  // namespace

void chamfer(const Context& context, const ChamferArgs& args) {
  validate(context, args.x);
  validate(context, args.y);
  const bool small = larger(args.x.rows, args.y.rows) <= ChamferPatches::kCapacity;
  if (small && !context.wide && args.x.dim == 3 && context.algorithm != Algorithm::kTree) {
    launch_warps(context, args.x.count, ChamferPatches{args});
  } else {
    (context.wide ? search_and_sum<double> : search_and_sum<float>)(context, args);
  }
}

void chamfer_backward(const Context& context, const ChamferBackwardArgs& args) {
  validate(context, args.x);
  validate(context, args.y);
  (context.wide ? run_backward<double> : run_backward<float>)(context, args);
}

}  // namespace pointops::cuda
