// All that differs between operating systems and processors, the vectors of simd.h apart.
#pragma once

#include <cstdint>

namespace pointops::cpu {

// The instruction sets that this processor has, and whose registers the operating system saves.
struct Features {
  bool avx2 = false;
  bool avx512 = false;
  bool vnni = false;
};
Features processor_features();

// Calls work(shared) on each of torch's threads. Returns false, having done nothing, if none were lent.
bool run_on_team(void (*work)(void*), void* shared, int threads);

// Asks for huge pages under a large array that is about to be written for the first time, as NumPy does.
// Otherwise page faults take longer than most kernels.
void expect_writes(void* array, int64_t bytes);

}  // namespace pointops::cpu
