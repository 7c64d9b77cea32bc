#include "cpu/runtime.h"

#include <atomic>
#include <exception>
#include <stdexcept>
#include <string>

namespace pointops::cpu {
namespace {

using std::to_string;

unsigned thread_number() {
  static std::atomic<unsigned> threads{0};
  static thread_local const unsigned number = threads++;
  return number;
}

// The work is cut into a region per thread. A thread starts in the same one every time, where its cache is
// likely to hold the data, and then helps with the others.
struct Job {
  static constexpr int kMaxRegions = 64;
  struct alignas(64) Cursor {
    std::atomic<int64_t> done;
  };
  int64_t count;
  int64_t grain;
  void (*body)(void*, int64_t, int64_t);
  void* state;
  int regions;
  unsigned caller = thread_number();
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
  Cursor cursors[kMaxRegions] = {};
};

void work(void* shared) {
  const unsigned worker = thread_number();
  Job& job = *static_cast<Job*>(shared);
  const int home = worker == job.caller ? 0 : 1 + worker % (job.regions - 1);
  try {
    for (int i = 0; i < job.regions; ++i) {
      const int region = (home + i) % job.regions;
      const int64_t first = job.count * region / job.regions, end = job.count * (region + 1) / job.regions;
      for (int64_t at; !job.failed && (at = first + job.cursors[region].done.fetch_add(job.grain)) < end;) {
        job.body(job.state, at, std::min(at + job.grain, end));
      }
    }
  } catch (...) {
    if (!job.failed.exchange(true)) job.error = std::current_exception();
  }
}

}  // namespace

void run_ranges(int threads, int64_t count, int64_t grain, void (*body)(void*, int64_t, int64_t),
                void* state) {
  Job job{count, grain, body, state, std::min(threads, Job::kMaxRegions)};
  if (!run_on_team(work, &job, threads)) return body(state, 0, count);
  if (job.error) std::rethrow_exception(job.error);
}

void* allocate_aligned(int64_t bytes) {
  void* data = operator new(std::max<int64_t>(bytes, 1), kVectorAlignment);
  expect_writes(data, bytes);
  return data;
}

void fail_value(const char* name, int64_t low, int64_t high, int64_t cloud, int64_t got) {
  throw std::invalid_argument(std::string(name) + " must be between " + to_string(low) + " and " +
                              to_string(high) + ", got " + to_string(got) + " for cloud " + to_string(cloud));
}

void fail_index(const char* name, int64_t index, int64_t rows) {
  throw std::out_of_range(std::string(name) + " must hold -1 or an index below " + to_string(rows) +
                          ", got " + to_string(index));
}

void check(const Clouds& clouds) {
  if (!clouds.lengths && !clouds.ptr) return;
  for (int64_t b = 0; b < clouds.count; ++b) {
    if (clouds.valid(b)) continue;
    const std::string prefix = clouds.prefix;
    if (clouds.lengths) fail_value((prefix + "lengths").c_str(), 0, clouds.rows, b, clouds.lengths[b]);
    throw std::invalid_argument(prefix + "ptr must rise from 0 to the number of rows, " +
                                to_string(clouds.rows) + ", got " + to_string(clouds.ptr[b]) + " to " +
                                to_string(clouds.ptr[b + 1]) + " for cloud " + to_string(b));
  }
}

void check(const Pairing& pairing) {
  for (int64_t pair = 0; pair < pairing.frames_out * pairing.taps; ++pair) {
    if (!pairing.valid(pair)) fail_index("frames", pairing.frame(pair), pairing.frames_in);
  }
}

}  // namespace pointops::cpu
