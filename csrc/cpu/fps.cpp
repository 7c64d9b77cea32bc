// Farthest point sampling. Small jobs use a tree of one leaf, which is the plain algorithm.
#include <cmath>
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/sampler.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Each level of the tree costs about as much as a dozen plain picks, so few picks repay only a shallow one.
int64_t choose_leaf_size(Algorithm algorithm, int64_t size, int64_t k) {
  constexpr int64_t kOneLeaf = int64_t(1) << 31;
  if (algorithm != Algorithm::kAuto) return algorithm == Algorithm::kTree ? kBlock : kOneLeaf;
  int64_t leaf_size = cost::kFpsLeastLeaf;
  while (leaf_size * k < cost::kFpsPicksPerLeaf * size) leaf_size *= 2;
  return k < cost::kFpsFewestPicksForTree || size < cost::kFpsFewestLeaves * leaf_size ? kOneLeaf : leaf_size;
}

// Sorts picks whose distances lie in [floor, top], by spreading them over as many bins.
template <class T>
std::vector<Candidate<T>> in_order(const std::vector<std::vector<Candidate<T>>>& lists, T floor, T top) {
  size_t size = 0;
  for (const auto& picks : lists) size += picks.size();
  const auto bin = [&](T dist2) {
    return top > floor ? size_t(double(top - dist2) / (top - floor) * size) : 0;
  };
  std::vector<int32_t> ends(size + 2);
  for (const auto& picks : lists) {
    for (const auto& pick : picks) ++ends[bin(pick.dist2) + 1];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Candidate<T>> sorted(size);
  for (const auto& picks : lists) {
    for (const auto& pick : picks) sorted[ends[bin(pick.dist2)]++] = pick;
  }
  for (int32_t i = 0, begin = 0; begin < int32_t(size); begin = ends[i++]) {
    if (ends[i] - begin > 1) std::sort(&sorted[begin], &sorted[begin] + (ends[i] - begin));
  }
  return sorted;
}

// In order, picks jump about the cloud: they miss the cache, and each waits for the last. A round instead
// makes all the picks down to some distance region by region, on all threads, and sorts them afterwards.
template <class T, class Dim>
std::vector<Candidate<T>> run_round(Sampler<T, Dim>& sampler, T floor, T top, int threads) {
  const int64_t groups = sampler.groups(),
                parts = std::min<int64_t>(threads, groups / cost::kFpsGroupsPerThread);
  std::vector<std::vector<Candidate<T>>> picks(parts + 1);
  parallel_for(threads, parts > 1 ? parts : 0, cost::kLeastShared, [&](int64_t begin, int64_t end) {
    std::vector<Candidate<T>> own;
    sampler.drain(groups * begin / parts, groups * end / parts, floor, own);
    picks[begin] = std::move(own);
  });
  sampler.drain(0, groups, floor, picks[parts]);  // what was left along the seams
  return in_order(picks, floor, top);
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
  // Rounds pay in a large cloud once picks are local. In many dimensions they never are.
  const bool forced = algorithm == Algorithm::kTree;
  const int64_t least_size = threads > 1 ? cost::kFpsLeastCloudForSharing : cost::kFpsLeastCloudForRounds;
  const bool rounds = dim <= cost::kFpsMostRoundDim && sampler.groups() > 0 && (forced || size >= least_size);
  const int64_t smallest_round = forced ? 4 : cost::kFpsSmallestRound;
  const int64_t first_round = forced ? 4 : tree.nodes(0) / 2;
  double shrink = 2.0 / 3;  // dist2 falls as the count to this power; measured in each round
  Candidate<T> next{kInfinity<T>,
                    is_finite(rows + start * dim, dim) ? Int<T>(start) : tree.lowest(tree.top_level(), 0)};
  int64_t count = 0;
  while (count < k && next.dist2 > 0) {
    if (!rounds || count < first_round || k - count < smallest_round || !std::isnormal(next.dist2 / 16)) {
      out[count++] = next.index;
      if (count < k) next = sampler.add(rows + next.index * int64_t(dim));
      continue;
    }
    const T top = next.dist2, floor = top * std::pow(std::max(0.5, double(count) / k), shrink);
    const auto picks = run_round(sampler, floor, top, threads);
    shrink = std::clamp(std::log(double(top) / floor) / std::log1p(double(picks.size()) / count), 0.5, 2.0);
    for (size_t i = 0; i < picks.size() && count < k; ++i) out[count++] = picks[i].index;
    next = sampler.refresh();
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
  // Threads gain more from a cloud each than from sharing one, so they share only a cloud that is all but
  // alone.
  const bool alone = largest > cost::kFpsLoneCloud * total;
  const double cycles = std::min(args.k, cost::kFpsCostlyPicks) * cost::kFpsPick(points.dim * largest);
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
