#include "cpu/platform.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "cpu/dispatch.h"

namespace pointops::cpu {
namespace {

using Work = void (*)(void*);

// How GCC's code starts a parallel region.
using GompParallel = void (*)(Work, void* shared, unsigned threads, unsigned flags);
GompParallel gomp_parallel = nullptr;

// How Clang's and Intel's does. Their runtime for Windows has no other way.
struct KmpLocation {
  int32_t reserved_1 = 0, flags = 2, reserved_2 = 0, reserved_3 = 0;  // 2: called from C
  const char* source = ";unknown;unknown;0;0;;";
};
using KmpTask = void (*)(int32_t* global_thread, int32_t* team_thread, Work, void* shared);
using KmpForkCall = void (*)(KmpLocation*, int32_t arguments, KmpTask, ...);
KmpForkCall kmp_fork_call = nullptr;

[[maybe_unused]] bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// __builtin_cpu_supports would need a part of the compiler's runtime that Zig does not bring.
Features ask_processor() {
  Features features;
#ifdef __x86_64__
  constexpr unsigned kSavesYmm = 0x06, kSavesZmm = 0xe6;  // bits of the register XCR0
  unsigned eax, ebx, ecx, edx, saved;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_POPCNT) ||
      !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    return features;
  }
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  features.avx2 = has_all(saved, kSavesYmm) && has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  features.avx512 = features.avx2 && has_all(saved, kSavesZmm) &&
                    has_all(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  features.vnni = features.avx512 && has_all(ecx, bit_AVX512VNNI);
#endif
  return features;
}

}  // namespace

Features processor_features() {
  static const Features features = ask_processor();  // once, for a virtual machine traps the question
  return features;
}

void use_openmp(uintptr_t gomp_address, uintptr_t kmp_address) {
  gomp_parallel = reinterpret_cast<GompParallel>(gomp_address);
  kmp_fork_call = reinterpret_cast<KmpForkCall>(kmp_address);
}

bool run_on_team(Work work, void* shared, int threads) {
  if (gomp_parallel) {
    // Always the full team: libgomp ends the threads that a smaller one leaves out.
    gomp_parallel(work, shared, threads, 0);
    return true;
  }
  if (kmp_fork_call) {
    // The team has the runtime's own size, which is what torch.get_num_threads() reports.
    static KmpLocation location;
    const KmpTask task = [](int32_t*, int32_t*, Work work, void* shared) { work(shared); };
    kmp_fork_call(&location, 2, task, work, shared);
    return true;
  }
  return false;
}

void expect_writes([[maybe_unused]] void* array, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  if (!array || bytes < 2 * kHugePage) return;
  const uintptr_t address = reinterpret_cast<uintptr_t>(array);
  const uintptr_t begin = (address + kHugePage - 1) & -kHugePage, end = (address + bytes) & -kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace pointops::cpu
