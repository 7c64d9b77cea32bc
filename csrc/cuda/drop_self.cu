// Takes each query's own row out of its neighbours.
#include "cuda/launch.h"
#include "cuda/ops.h"

namespace pointops::cuda {
namespace {

template <class T>
struct DropSelf {
  static constexpr int kThreads = 128;
  DropSelfArgs args;

  POINTOPS_DEVICE void run() const {
    if (thread_in_grid() < args.lists) args.shorten<T>(thread_in_grid());
  }
};

}  // namespace

void drop_self(const Context& context, const DropSelfArgs& args) {
  if (context.wide) return launch_threads(context, args.lists, DropSelf<double>{args});
  launch_threads(context, args.lists, DropSelf<float>{args});
}

}  // namespace pointops::cuda
