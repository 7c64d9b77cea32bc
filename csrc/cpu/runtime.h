// Threads, memory and argument checks. Compiled once, for the baseline, and shared by all targets.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "common/backend.h"
#include "cpu/costs.h"
#include "cpu/platform.h"

namespace pointops::cpu {

void run_ranges(int threads, int64_t count, int64_t grain, void (*body)(void*, int64_t, int64_t),
                void* state);

// Calls body(begin, end) on ranges that cover [0, count), and rethrows the first exception.
template <class F>
void parallel_for(int threads, int64_t count, double cycles_each, F body) {
  if (count <= 0) return;
  if (threads <= 1 || count == 1 || count * cycles_each < cost::kLeastShared) return body(int64_t(0), count);
  const int64_t grain =
      std::max<int64_t>(cost::kLeastTask / cycles_each, count / (cost::kTasksPerThread * threads));
  const auto call = [](void* state, int64_t begin, int64_t end) { (*static_cast<F*>(state))(begin, end); };
  run_ranges(threads, count, std::max<int64_t>(grain, 1), call, &body);
}

// Calls body(cloud, threads) for each cloud. Most get one thread each. One that is so large a share of the
// work that the other threads would wait for it gets them all.
template <class Cycles, class F>
void for_each_cloud(int threads, int64_t count, Cycles cycles, F body) {
  double total = 0, small = 0;
  for (int64_t b = 0; b < count; ++b) total += cycles(b);
  const double share =
      count == 1 ? 0 : std::max(total / threads * cost::kSharedCloudExcess, cost::kLeastSharedCloud);
  for (int64_t b = 0; b < count; ++b) {
    if (cycles(b) >= share) {
      body(b, threads);
    } else {
      small += cycles(b) + 1;
    }
  }
  if (small == 0) return;
  parallel_for(threads, count, small / count, [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      if (cycles(b) < share) body(b, 1);
    }
  });
}

constexpr std::align_val_t kVectorAlignment{64};
void* allocate_aligned(int64_t bytes);

// Uninitialised memory, aligned for any vector.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) : data_(static_cast<T*>(allocate_aligned(size * sizeof(T)))) {}
  T* get() const { return data_.get(); }
  T& operator[](int64_t i) const { return data_.get()[i]; }

 private:
  struct Free {
    void operator()(void* data) const { operator delete(data, kVectorAlignment); }
  };
  std::unique_ptr<T, Free> data_;
};

void check(const Clouds& clouds);
void check(const Pairing& pairing);
[[noreturn]] void fail_value(const char* name, int64_t low, int64_t high, int64_t cloud, int64_t got);
[[noreturn]] void fail_index(const char* name, int64_t index, int64_t rows);

// Whether a slot holds a neighbour. Throws if its index is out of range.
POINTOPS_INLINE bool present(int64_t index, int64_t rows) {
  if (__builtin_expect(uint64_t(index) < uint64_t(rows), 1)) return true;
  if (index != -1) fail_index("idx", index, rows);
  return false;
}

}  // namespace pointops::cpu
