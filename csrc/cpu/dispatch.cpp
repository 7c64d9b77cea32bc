#include "cpu/dispatch.h"

#include "cpu/platform.h"

namespace pointops::cpu {

// Data, not functions: no instruction of a target runs until the processor is known to have it.
namespace baseline {
extern const Backend kBackend;
}
namespace avx2 {
extern const Backend kBackend;
}
namespace avx512 {
extern const Backend kBackend;
}

std::vector<Target> targets() {
  std::vector<Target> found{{"baseline", &baseline::kBackend}};
#ifdef __x86_64__
  const Features features = processor_features();
  if (features.avx2) found.push_back({"avx2", &avx2::kBackend});
#ifdef POINTOPS_WITH_AVX512
  if (features.avx512) found.push_back({"avx512", &avx512::kBackend});
#endif
#endif
  return found;
}

}  // namespace pointops::cpu
