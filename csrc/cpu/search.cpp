// Chooses how to search a pair of clouds, and shares the work among threads.
#include "cpu/search.h"

#include "cpu/collectors.h"
#include "cpu/descent.h"
#include "cpu/forest.h"
#include "cpu/kernels.h"
#include "cpu/screen.h"
#include "cpu/single_query.h"
#include "cpu/sweeps.h"
#include "cpu/walk.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Searches packets [begin, end). A trial writes nothing. Returns how many leaves were visited.
template <class T, class Dim, class Collector>
int64_t search_packets(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request, Dim dim,
                       Collector collector, bool by_tree, bool trial, int64_t begin, int64_t end) {
  Packet<T, Dim> packet(dim);
  Descent<T, Dim> descent(points, dim);
  // A crowded ball is costly in the tree, but the first few points of the cloud may fill it. So after a
  // costly descent the next packets scan for as long as that took, until one fails to finish.
  int64_t prefix = by_tree ? 0 : points.size, pause = 0, visited = 0;
  for (int64_t first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>) {
    const int count = std::min<int64_t>(kLanes<T>, query.searched() - first);
    packet.fill(query, first, count);
    collector.reset();
    for (int lane = 0; by_tree && query.tree->outgrows_cache() && lane < count; ++lane)
      request.prefetch(packet.rows[lane]);
    if (!scan(packet, points.rows, prefix, dim, collector) && by_tree) {
      if (prefix) collector.reset(), pause = cost::kPacketsAfterFailure;
      const int64_t leaves = descent.search(packet, collector);
      const bool crowded = Collector::kByIndex && --pause < 0 && leaves >= cost::kCrowdedLeaves;
      prefix = crowded ? std::min(cost::kScannedPerVisited * leaves * kBlock, points.size) : 0;
      visited += leaves;
    }
    if (!trial) collector.write(packet.rows, count, !query.tree);
  }
  return visited;
}

template <class T>
int64_t run_packets(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request,
                    Strategy strategy, bool trial, int64_t begin, int64_t end) {
  int64_t visited = 0;
  if (strategy == Strategy::kSingly) {
    for (int64_t i = begin * kLanes<T>; i < std::min(end * kLanes<T>, query.searched()); ++i) {
      const int64_t row = query.tree->index()[i];
      const auto found = find_nearest(query.rows + row * query.dim, query.dim, *points.tree, request.radius2);
      visited += found.leaves;
      if (trial) break;
      request.put(row, found.index, found.dist2);
    }
    return visited;
  }
  with_dim<T>(points.dim, [&](T, auto dim) {
    const auto run = [&](auto collector) {
      visited = search_packets(query, points, request, dim, std::move(collector),
                               strategy == Strategy::kPackets, trial, begin, end);
    };
    if (request.by_index) return run(TopK<T, true>(request, points.size));
    request.k > 1 ? run(TopK<T, false>(request, points.size)) : run(Nearest<T>(request));
  });
  return visited;
}

// The cost model. Only the choice of algorithm and the sharing of work depend on it.
double merge_cycles(int64_t k) {
  return k == 1 ? 0 : cost::kMerge(k) + std::min(k, cost::kMostSorted) * cost::kMergeSorting;
}

double scan_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k) {
  const double packets = (queries + kLanes<float> - 1) / kLanes<float>;
  const double merged =
      std::min<double>(points, cost::kMergedPerNeighbor * k * std::min<int64_t>(queries, kLanes<float>));
  return packets * (cost::kScanPacket(points * dim) + merged * merge_cycles(k));
}

double in_order_cycles(double compared, int64_t dim) {
  return cost::kInOrderQuery + compared * cost::kInOrderVector(dim) / kLanes<float>;
}

double sieve_cycles(int64_t points, int64_t dim, int64_t k) {
  const double candidates = cost::kMergedPerNeighbor * std::max<int64_t>(k, kRun);
  const double sorting = candidates * (merge_cycles(k) + cost::kSieveCandidate);
  return cost::kSieveQuery + (points * cost::kSieveVector(dim) + sorting) / kLanes<float>;
}

double build_cycles(int64_t size, int64_t dim) { return size * cost::kBuildPoint(dim); }

// For boxes that prune well, as they do in three dimensions.
double descent_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k) {
  const double packets = (queries + kLanes<float> - 1) / kLanes<float>;
  const double visited = std::min<double>(points, cost::kDescentVisits(k));
  const double each = cost::kDescentCoordinate * dim + cost::kDescentMergedShare * merge_cycles(k);
  return packets * (cost::kDescentPacket + visited * each);
}

// A search by trees, with the building of those that are not there yet.
template <class T>
double tree_cycles(const Cloud<T>& query, const Cloud<T>& points, int64_t k) {
  const int64_t unbuilt =
      (points.tree ? 0 : points.size) + (query.tree || &query == &points ? 0 : query.size);
  return build_cycles(unbuilt, points.dim) + descent_cycles(query.size, points.size, points.dim, k);
}

// In more dimensions than three, boxes prune less.
double doubt(int64_t dim) { return dim > 3 ? std::min(dim * cost::kDoubtPerDimension, cost::kMostDoubt) : 1; }

// Whether trees are likely to beat the scan. One that serves twice costs less.
template <class T>
bool trees_pay(const Cloud<T>& query, const Cloud<T>& points, int64_t k, bool both_ways, double scan_share) {
  const int64_t dim = points.dim;
  double by_tree = tree_cycles(query, points, k);
  double by_scan = scan_cycles(query.size, points.size, dim, k);
  if (both_ways) {
    by_tree += descent_cycles(points.size, query.size, dim, k);
    by_scan += scan_cycles(points.size, query.size, dim, k);
  }
  return doubt(dim) * by_tree < scan_share * by_scan;
}

// Whether filling each ball in order is likely to beat the trees. How soon one is full takes a trial.
template <class T>
bool order_pays(const Cloud<T>& query, Cloud<T>& points, const Request<T>& request) {
  const int64_t dim = points.dim,
                trials = std::min(query.size / cost::kQueriesPerBallTrial, cost::kMostBallTrials);
  const double by_tree = tree_cycles(query, points, request.k);
  const auto pays = [&](double compared) {
    return query.size * in_order_cycles(compared, dim) < doubt(dim) * by_tree;
  };
  if (pays(points.size)) return true;
  if (trials == 0) return false;
  points.build_columns();
  int64_t compared = 0;
  with_dim<T>(dim, [&](T, auto dim) {
    FirstInBall ball(*points.columns, dim, request);
    for (int64_t i = 0; i < trials; ++i) {
      compared += ball.find(query.rows + query.size * (2 * i + 1) / (2 * trials) * dim);
    }
  });
  return pays(compared / trials);
}

template <class T>
bool sieve_pays(const Cloud<T>& query, const Cloud<T>& points, int64_t k) {
  const int64_t dim = points.dim;
  if (k == 1 || k > Sieve<T, int64_t>::kMostNeighbors || dim > 3 || points.size > cost::kMostSwept)
    return false;
  return cost::kSieveCloud + query.size * sieve_cycles(points.size, dim, k) <
         std::min(tree_cycles(query, points, k), scan_cycles(query.size, points.size, dim, k));
}

// Whether the queries are too few to form packets of close neighbours.
template <class T>
bool walks_pay(const Cloud<T>& query, const Cloud<T>& points, int64_t k, Algorithm algorithm) {
  if (!points.wide || points.dim > cost::kMostWalkedDim || k > cost::kMostWalkedNeighbors) return false;
  if (query.size * std::min(cost::kPointsPerWalk(k - 1), cost::kMostPointsPerWalk) > points.size)
    return false;
  return algorithm == Algorithm::kTree ||
         query.size * cost::kWalk(k) < scan_cycles(query.size, points.size, points.dim, k);
}

// Trees of like size are built side by side, a thread for each, unless building them in turn keeps more busy.
template <class T>
void build_trees(Cloud<T>& query, Cloud<T>& points, int threads) {
  Cloud<T>* const clouds[] = {&points, &query};
  const int64_t trees = &query == &points || query.tree ? 1 : std::size(clouds);
  const int64_t busy_in_turn = std::max(query.size, points.size) < cost::kLeastSharedTree ? 1 : threads;
  const bool alike = std::abs(query.size - points.size) < int64_t(points.size * cost::kAlikeSizes);
  if (alike && trees >= busy_in_turn) {
    parallel_for(threads, trees, cost::kSideBySidePoint * points.size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) clouds[i]->build_tree(1);
    });
  }
  for (Cloud<T>* cloud : clouds) cloud->build_tree(threads);
}

}  // namespace

double search_cycles(int64_t queries, int64_t points, int64_t dim, int64_t k) {
  const double by_scan = scan_cycles(queries, points, dim, k);
  const double by_tree = build_cycles(queries + points, dim) + descent_cycles(queries, points, dim, k);
  return dim > 3 ? by_scan : std::min(by_scan, by_tree);
}

template <class T>
Strategy plan_search(Cloud<T>& query, Cloud<T>& points, const Request<T>& request, Algorithm algorithm,
                     int threads, bool both_ways) {
  const int64_t dim = points.dim, k = request.k;
  if (query.size == 0 || points.size == 0 || k == 0) return Strategy::kScan;
  if (algorithm != Algorithm::kScan && walks_pay(query, points, k, algorithm)) return Strategy::kWalk;
  if (request.by_index && points.size <= cost::kMostSwept && algorithm != Algorithm::kTree &&
      (algorithm == Algorithm::kScan || order_pays(query, points, request))) {
    points.build_columns();
    return Strategy::kInOrder;
  }
  if (!request.by_index && algorithm != Algorithm::kTree && sieve_pays(query, points, k)) {
    points.build_columns();
    return Strategy::kSifted;
  }
  if (algorithm == Algorithm::kScan) return Strategy::kScan;
  const bool screened = screen_pays(query, points, request);
  if (algorithm == Algorithm::kAuto) {
    // A packet sorts a list in every lane, used or not, and lists this long no longer fit the cache.
    const bool long_lists = std::min(k, points.size) >= cost::kLeastSelectedPerQuery * query.size;
    if (query.size <= cost::kMostSelectQueries && long_lists) return Strategy::kSelect;
    // Close matches make trees so fast for k = 1 that they are worth a trial even beside a screen.
    const double scan_share = screened && k > 1 ? cost::kScreenShare : 1;
    if (!trees_pay(query, points, k, both_ways, scan_share)) return Strategy::kScan;
  }
  build_trees(query, points, threads);
  if (points.searched() == 0 || query.searched() == 0) return Strategy::kScan;
  points.build_wide_tree();
  if (dim <= 3) return Strategy::kPackets;
  // In more dimensions, pruning depends on the data. Try a few queries, and compare leaves per query,
  // weighted by what a leaf costs.
  const int trials =
      std::clamp<int64_t>(query.size / cost::kQueriesPerPacketTrial, 1, cost::kMostPacketTrials);
  const double scanned = points.tree->nodes(0) * (screened ? cost::kScreenShare : 1);
  const double all = algorithm == Algorithm::kTree ? kInfinity<double> : scanned;
  const auto mean_cost = [&](Strategy strategy, int trials, double of_leaf) {
    double mean = 0;
    for (int i = 0; i < trials && mean < all; ++i) {
      const int64_t packet = query.searched() * (2 * i + 1) / (2 * trials) / kLanes<T>;
      mean += of_leaf * run_packets(query, points, request, strategy, true, packet, packet + 1) / trials;
    }
    return mean;
  };
  const bool nearest = k == 1 && !request.by_index;
  const double descent = cost::kSingleLevel * points.tree->top_level() / dim;
  const int single_trials = cost::kSingleTrialsPerPacketTrial * trials;
  const double singly =
      nearest ? descent + mean_cost(Strategy::kSingly, single_trials, cost::kSingleLeaf(1.0 / dim)) : all;
  if (singly < cost::kCheapestPacket && singly < all) return Strategy::kSingly;
  const double in_packets = mean_cost(Strategy::kPackets, trials, cost::kPacketLeaf);
  if (singly < std::min(in_packets, all)) return Strategy::kSingly;
  return in_packets < all ? Strategy::kPackets : Strategy::kScan;
}

template <class T>
void find_neighbors(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request,
                    Strategy strategy, int threads) {
  if (query.size == 0 || request.k == 0) return;
  if (points.size == 0) return request.mark_missing(0, query.size);
  if (strategy == Strategy::kScan && screen(query, points, request, threads)) return;
  if (strategy == Strategy::kWalk) return walk(query, points, request, threads);
  const auto share_out = [&](int64_t count, double cycles_each, auto body) {
    parallel_for(threads, count, cycles_each, [&](int64_t begin, int64_t end) {
      with_dim<T>(points.dim, [&](T, auto dim) { body(dim, begin, end); });
    });
  };
  if (strategy == Strategy::kInOrder) {
    return share_out(query.size, in_order_cycles(points.size, points.dim),
                     [&](auto dim, int64_t begin, int64_t end) {
                       FirstInBall ball(*points.columns, dim, request);
                       for (int64_t row = begin; row < end; ++row) {
                         ball.find(query.rows + row * dim);
                         ball.write(row);
                       }
                     });
  }
  if (strategy == Strategy::kSifted) {
    const double cycles = kLanes<T> * sieve_cycles(points.size, points.dim, request.k);
    const int64_t packets = round_up(query.size, kLanes<T>) / kLanes<T>;
    return share_out(packets, cycles, [&](auto dim, int64_t begin, int64_t end) {
      Sieve sieve(*points.columns, dim, request, points.size);
      for (int64_t first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>) {
        sieve.search(query.rows, first, std::min<int64_t>(kLanes<T>, query.size - first));
      }
    });
  }
  if (strategy == Strategy::kSelect) {
    return share_out(query.size, cost::kLeastShared, [&](auto dim, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) select_neighbors(query, row, points, dim, request);
    });
  }
  for (int64_t i = 0; query.searched() < query.size && i < query.size; ++i) {
    if (!is_finite(query.rows + i * query.dim, query.dim)) request.mark_missing(i, i + 1);
  }
  const int64_t packets = round_up(query.searched(), kLanes<T>) / kLanes<T>;
  const auto estimate = strategy == Strategy::kScan || points.dim > 3 ? scan_cycles : descent_cycles;
  const double cycles = threads > 1 ? estimate(kLanes<T>, points.size, points.dim, request.k) : 0;
  parallel_for(threads, packets, cycles, [&](int64_t begin, int64_t end) {
    run_packets(query, points, request, strategy, false, begin, end);
  });
}

template Strategy plan_search(Cloud<float>&, Cloud<float>&, const Request<float>&, Algorithm, int, bool);
template Strategy plan_search(Cloud<double>&, Cloud<double>&, const Request<double>&, Algorithm, int, bool);
template void find_neighbors(const Cloud<float>&, const Cloud<float>&, const Request<float>&, Strategy, int);
template void find_neighbors(const Cloud<double>&, const Cloud<double>&, const Request<double>&, Strategy,
                             int);

namespace {

template <class T>
void search_batch(const Context& context, const SearchArgs& args, const Forest& forest) {
  const Clouds &query = args.query, &points = args.points;
  const int64_t taps = args.pairing.taps, k = args.k;
  T* const dist2 = static_cast<T*>(args.dist2);
  expect_writes(args.idx, query.total_rows() * taps * k * sizeof(int64_t));
  expect_writes(dist2, query.total_rows() * taps * k * sizeof(T));
  const auto cycles = [&](int64_t q) {
    return taps *
           search_cycles(query.length(q), args.pairing.frames ? points.rows : points.length(q), query.dim, k);
  };
  for_each_cloud(context.threads, taps ? query.count : 0, cycles, [&](int64_t q, int threads) {
    Cloud<T> queries{query.cloud<T>(q), query.length(q), query.dim};
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t b = args.pairing.source(q * taps + tap);
      const int64_t slot = (query.start(q) * taps + tap * query.capacity(q)) * k;
      const Request<T> request{k,
                               T(args.radius2),
                               args.by_index,
                               args.pad_first,
                               b < 0 ? 0 : points.index_base(b),
                               args.idx + slot,
                               dist2 ? dist2 + slot : nullptr};
      request.mark_missing(b < 0 ? 0 : queries.size, query.capacity(q));
      if (b < 0) continue;
      Cloud<T> source{points.cloud<T>(b), points.length(b), points.dim};
      open_trees(forest, points, b, source);
      const bool same = !source.tree && source.rows == queries.rows && source.size == queries.size;
      Cloud<T>& among = same ? queries : source;
      find_neighbors(queries, among, request,
                     plan_search(queries, among, request, context.algorithm, threads), threads);
    }
  });
}

}  // namespace

void search_forest(const Context& context, const SearchForestArgs& args) {
  check(args.search.query);
  check(args.search.points);
  check(args.search.pairing);
  (context.wide ? search_batch<double> : search_batch<float>)(context, args.search, args.forest);
}

void search(const Context& context, const SearchArgs& args) { search_forest(context, {args, Forest{}}); }

}  // namespace pointops::cpu::POINTOPS_ISA
