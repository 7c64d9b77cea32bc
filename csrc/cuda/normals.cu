// Fits a plane to each point's neighbours, with a thread for each point.
#include "common/normals.h"
#include "cuda/clouds.h"
#include "cuda/launch.h"
#include "cuda/ops.h"

namespace pointops::cuda {
namespace {

struct SquareRoot {
  POINTOPS_INLINE double operator()(double value) const { return std::sqrt(value); }
};

template <class T>
struct FitPlanes {
  static constexpr int kThreads = 128;
  NormalsArgs args;

  POINTOPS_DEVICE void run() const {
    const int64_t i = thread_in_grid();
    if (i >= args.points.total_rows()) return;
    const NormalRow<T> row{args, cloud_of_row(args.points, i), i};
    Spread<double> spread = row.spread();
    diagonalize<1>(&spread, SquareRoot{});
    row.write(plane_of(spread, SquareRoot{}));
  }
};

}  // namespace

void normals(const Context& context, const NormalsArgs& args) {
  if (context.wide) {
    launch_threads(context, args.points.total_rows(), FitPlanes<double>{args});
  } else {
    launch_threads(context, args.points.total_rows(), FitPlanes<float>{args});
  }
}

}  // namespace pointops::cuda
