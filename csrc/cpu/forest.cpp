#include "cpu/forest.h"

#include <stdexcept>

#include "cpu/kernels.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Cloud b's part of a forest: its tree, then the wide one.
template <class T>
struct Plot {
  char *begin, *end;
  T *tree, *wide;

  Plot(const Forest& forest, const Clouds& clouds, int64_t b) {
    const int64_t size = clouds.length(b),
                  offset = clouds.start(b) * forest.row_bytes + b * forest.cloud_bytes;
    const int64_t bytes = clouds.capacity(b) * forest.row_bytes + forest.cloud_bytes;
    const int64_t gap = round_up(offset, kBlock * sizeof(T)) - offset;
    const int64_t tree_words = Tree<T>::words(size, clouds.dim, kBlock);
    const int64_t needed = gap + (tree_words + WideTree<T>::words(size, clouds.dim)) * sizeof(T);
    if (needed > bytes || reinterpret_cast<uintptr_t>(forest.data) % alignof(T)) {
      throw std::invalid_argument("forest must be the one built from these points");
    }
    begin = static_cast<char*>(forest.data) + offset, end = begin + bytes;
    tree = reinterpret_cast<T*>(begin + gap), wide = tree + tree_words;
  }
};

template <class T>
void build(const Context& context, const BuildForestArgs& args) {
  const Clouds& points = args.points;
  const auto cycles = [&](int64_t b) { return points.length(b) * cost::kBuildPoint(points.dim); };
  for_each_cloud(context.threads, points.count, cycles, [&](int64_t b, int threads) {
    const Plot<T> plot(args.forest, points, b);
    expect_writes(plot.begin, plot.end - plot.begin);
    parallel_for(threads, plot.end - plot.begin, cost::kGatherSlot.each, [&](int64_t begin, int64_t end) {
      std::fill(plot.begin + begin, plot.begin + end, 0);  // a tree leaves gaps
    });
    const Tree<T> tree(points.cloud<T>(b), points.length(b), points.dim, kBlock, threads, plot.tree);
    WideTree<T>(plot.wide, tree.size(), points.dim).fill(tree);
  });
}

}  // namespace

template <class T>
void open_trees(const Forest& forest, const Clouds& clouds, int64_t b, Cloud<T>& cloud) {
  if (!forest.data) return;
  const Plot<T> plot(forest, clouds, b);
  cloud.tree.emplace(plot.tree, cloud.size, cloud.dim, kBlock);
  cloud.wide.emplace(plot.wide, cloud.tree->size(), cloud.dim);
}

template void open_trees(const Forest&, const Clouds&, int64_t, Cloud<float>&);
template void open_trees(const Forest&, const Clouds&, int64_t, Cloud<double>&);

void build_forest(const Context& context, const BuildForestArgs& args) {
  check(args.points);
  context.wide ? build<double>(context, args) : build<float>(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
