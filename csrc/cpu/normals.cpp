// Fits a plane to each point's neighbours, with a point in each vector lane.
#include "common/normals.h"

#include "cpu/kernels.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

constexpr int kVectors = 4;  // enough to hide the latency of roots and divisions
constexpr int kWidth = kLanes<double>;
constexpr int kRows = kVectors * kWidth;

template <class T>
void fit_rows(const NormalsArgs& args, int64_t b, int64_t first, int count) {
  const auto root = [](Vec<double> v) POINTOPS_LAMBDA { return square_root(v); };
  Spread<Vec<double>> spreads[kVectors] = {};
  for (int i = 0; i < count; ++i) {
    const Spread<double> one = NormalRow<T>{args, b, first + i}.spread();
    for (int d = 0; d < 3; ++d) {
      spreads[i / kWidth].variance[d][i % kWidth] = one.variance[d];
      spreads[i / kWidth].covariance[d][i % kWidth] = one.covariance[d];
    }
  }
  diagonalize<kVectors>(spreads, root);
  Plane<Vec<double>> planes[kVectors];
  for (int v = 0; v < kVectors; ++v) planes[v] = plane_of(spreads[v], root);
  for (int i = 0; i < count; ++i) {
    const auto& [normal, curvature] = planes[i / kWidth];
    const int lane = i % kWidth;
    NormalRow<T>{args, b, first + i}.write(
        {{normal[0][lane], normal[1][lane], normal[2][lane]}, curvature[lane]});
  }
}

}  // namespace

void normals(const Context& context, const NormalsArgs& args) {
  const Clouds& points = args.points;
  const auto fit = context.wide ? fit_rows<double> : fit_rows<float>;
  const double cycles = cost::kNormalPoint(args.k);
  for_each_cloud(
      context.threads, points.count, [&](int64_t b) { return points.capacity(b) * cycles; },
      [&](int64_t b, int threads) {
        parallel_for(threads, points.capacity(b), cycles, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; i += kRows) {
            fit(args, b, points.start(b) + i, std::min<int64_t>(kRows, end - i));
          }
        });
      });
}

}  // namespace pointops::cpu::POINTOPS_ISA
