// kNN by Manhattan distance: the packets, trees and lists of search.cpp, with another metric.
#include "cpu/collectors.h"
#include "cpu/descent.h"
#include "cpu/kernels.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

template <class T, class Dim, class Collector>
void search_packets(const Cloud<T>& query, const Cloud<T>& points, Dim dim, Collector collector,
                    int64_t begin, int64_t end) {
  Packet<T, Dim, Manhattan> packet(dim);
  Descent<T, Dim, Manhattan> descent(points, dim);
  for (int64_t first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>) {
    const int count = std::min<int64_t>(kLanes<T>, query.searched() - first);
    packet.fill(query, first, count);
    collector.reset();
    if (points.tree) {
      descent.search(packet, collector);
    } else {
      scan(packet, points.rows, points.size, dim, collector);
    }
    collector.write(packet.rows, count, !query.tree);
  }
}

template <class T>
void search_pair(Cloud<T>& query, Cloud<T>& points, const Request<T>& request, Algorithm algorithm,
                 int threads) {
  if (query.size == 0 || points.size == 0) return request.mark_missing(0, query.size);
  const bool trees_pay = points.dim <= cost::kMostManhattanTreeDim &&
                         std::min(query.size, points.size) >= cost::kLeastManhattanTree;
  if (algorithm == Algorithm::kAuto ? trees_pay : algorithm == Algorithm::kTree) {
    points.build_tree(threads);
    query.build_tree(threads);
    if (query.searched() < query.size || points.searched() == 0) request.mark_missing(0, query.size);
    if (points.searched() == 0) return;
    points.build_wide_tree();
  }
  const int64_t packets = round_up(query.searched(), kLanes<T>) / kLanes<T>;
  const double cycles = search_cycles(query.size, points.size, points.dim, request.k) / (packets + 1);
  parallel_for(threads, packets, cycles, [&](int64_t begin, int64_t end) {
    with_dim<T>(points.dim, [&](T, auto dim) {
      if (request.k == 1) return search_packets(query, points, dim, Nearest<T>(request), begin, end);
      search_packets(query, points, dim, TopK<T, false>(request, points.size), begin, end);
    });
  });
}

template <class T>
void search_batch(const Context& context, const SearchArgs& args) {
  const Clouds &query = args.query, &points = args.points;
  const int64_t k = args.k;
  T* const distances = static_cast<T*>(args.dist2);
  expect_writes(args.idx, query.total_rows() * k * sizeof(int64_t));
  expect_writes(distances, query.total_rows() * k * sizeof(T));
  const auto cycles = [&](int64_t b) {
    return search_cycles(query.length(b), points.length(b), query.dim, k);
  };
  for_each_cloud(context.threads, query.count, cycles, [&](int64_t b, int threads) {
    Cloud<T> queries{query.cloud<T>(b), query.length(b), query.dim};
    Cloud<T> source{points.cloud<T>(b), points.length(b), points.dim};
    const int64_t slot = query.start(b) * k;
    const Request<T> request{
        k, kInfinity<T>, false, false, points.index_base(b), args.idx + slot, distances + slot};
    request.mark_missing(queries.size, query.capacity(b));
    const bool same = source.rows == queries.rows && source.size == queries.size;
    search_pair(queries, same ? queries : source, request, context.algorithm, threads);
  });
}

}  // namespace

void manhattan_search(const Context& context, const SearchArgs& args) {
  check(args.query);
  check(args.points);
  if (args.k > 0) (context.wide ? search_batch<double> : search_batch<float>)(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
