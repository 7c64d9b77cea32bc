#include "cuda/launch.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

#define POINTOPS_LAYOUT_RULE(prefix)                                \
  (clouds.ptr ? prefix "ptr must rise from 0 to the number of rows" \
              : prefix "lengths must be between 0 and the number of rows")

struct ValidateClouds {
  static constexpr int kThreads = 256;
  Clouds clouds;
  char initial;  // of the prefix, which itself is in host memory

  POINTOPS_DEVICE void run() const {
    const int64_t b = thread_in_grid();
    if (b >= clouds.count || clouds.valid(b)) return;
    fail(initial == 'q'   ? POINTOPS_LAYOUT_RULE("query_")
         : initial == 'x' ? POINTOPS_LAYOUT_RULE("x_")
         : initial == 'y' ? POINTOPS_LAYOUT_RULE("y_")
                          : POINTOPS_LAYOUT_RULE(""));
  }
};

struct ValidateFrames {
  static constexpr int kThreads = 256;
  Pairing pairing;

  POINTOPS_DEVICE void run() const {
    const int64_t pair = thread_in_grid();
    if (pair >= pairing.frames_out * pairing.taps) return;
    require(pairing.valid(pair), "frames must be -1 or a frame of the video");
  }
};

}  // namespace

void validate(const Context& context, const Clouds& clouds) {
  if (!clouds.lengths && !clouds.ptr) return;
  launch_threads(context, clouds.count, ValidateClouds{clouds, clouds.prefix[0]});
}

void validate(const Context& context, const Pairing& pairing) {
  if (pairing.frames) launch_threads(context, pairing.frames_out * pairing.taps, ValidateFrames{pairing});
}

}  // namespace pointops::cuda
