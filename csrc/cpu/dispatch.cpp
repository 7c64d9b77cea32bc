#include "cpu/dispatch.h"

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
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return found;
  found.push_back({"avx2", &avx2::kBackend});
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    found.push_back({"avx512", &avx512::kBackend});
  }
#endif
  return found;
}

}  // namespace pointops::cpu
