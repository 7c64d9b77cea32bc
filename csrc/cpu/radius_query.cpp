// Every point in each query's ball. One pass counts them, and a second writes them in order of index.
#include "cpu/ball_collectors.h"
#include "cpu/descent.h"
#include "cpu/forest.h"
#include "cpu/kernels.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Shows every ball to a collector. `make(b, width)` gives one for cloud b, and so many queries at a time.
template <class T, class Make>
void collect(const Context& context, const Balls& balls, Make make) {
  const int64_t dim = balls.points.dim;
  const bool by_tree = balls.forest.data && context.algorithm != Algorithm::kScan;
  const auto cycles_each = [&](int64_t b) {
    return by_tree ? cost::kBall : cost::kScanPacket(balls.points.length(b) * dim) / kLanes<T>;
  };
  const auto cycles = [&](int64_t b) { return balls.query.length(b) * cycles_each(b); };
  for_each_cloud(context.threads, balls.query.count, cycles, [&](int64_t b, int threads) {
    Cloud<T> query{balls.query.cloud<T>(b), balls.query.length(b), dim};
    Cloud<T> points{balls.points.cloud<T>(b), balls.points.length(b), dim};
    if (by_tree) open_trees(balls.forest, balls.points, b, points);
    if (query.size == 0 || points.searched() == 0) return;
    if (by_tree && dim <= cost::kMostWalkedDim && query.size * cost::kPointsPerBallWalk < points.size) {
      return parallel_for(threads, query.size, cost::kBall, [&](int64_t begin, int64_t end) {
        auto collector = make(b, 1);
        with_dim<T>(dim, [&](T, auto dim) {
          const Walker walker(points, dim);
          for (int64_t first = begin; first < end && !collector.gives_up(); first += kBlock) {
            walker.search(query.rows, first, std::min(first + kBlock, end), collector);
          }
        });
      });
    }
    if (by_tree) query.build_tree(threads);
    const int64_t packets = round_up(query.searched(), kLanes<T>) / kLanes<T>;
    parallel_for(threads, packets, kLanes<T> * cycles_each(b), [&](int64_t begin, int64_t end) {
      with_dim<T>(dim, [&](T, auto dim) {
        Packet<T, decltype(dim)> packet(dim);
        Descent descent(points, dim);
        auto collector = make(b, kLanes<T>);
        for (int64_t first = begin * kLanes<T>; first < end * kLanes<T> && !collector.gives_up();
             first += kLanes<T>) {
          const int count = std::min<int64_t>(kLanes<T>, query.searched() - first);
          packet.fill(query, first, count);
          collector.reset();
          by_tree ? descent.search(packet, collector)
                  : scan(packet, points.rows, points.size, dim, collector);
          collector.write(packet.rows, count);
        }
      });
    });
  });
}

template <class T>
void count(const Context& context, const RadiusCountArgs& args) {
  std::atomic<int64_t> room{args.most};
  std::fill_n(args.counts, args.balls.query.total_rows(), 0);
  collect<T>(context, args.balls, [&](int64_t b, int) {
    return Counter<T>(args.balls.radius2, args.counts + args.balls.query.start(b), room);
  });
}

template <class T>
void list(const Context& context, const RadiusQueryArgs& args) {
  expect_writes(args.idx, args.pairs * sizeof(int64_t));
  expect_writes(args.dist2, args.pairs * sizeof(T));
  collect<T>(context, args.balls, [&](int64_t b, int width) { return Lister<T>(args, b, width); });
}

}  // namespace

void radius_count(const Context& context, const RadiusCountArgs& args) {
  check(args.balls.query);
  check(args.balls.points);
  context.wide ? count<double>(context, args) : count<float>(context, args);
}

// The clouds have been through radius_count.
void radius_query(const Context& context, const RadiusQueryArgs& args) {
  context.wide ? list<double>(context, args) : list<float>(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
