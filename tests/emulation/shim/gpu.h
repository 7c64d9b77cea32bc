// A GPU in software. Blocks run one at a time, and their threads as fibers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace emulation {

constexpr unsigned kLanes = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kMaxSharedBytes = 48 * 1024;

// The running thread.
extern unsigned thread;
extern unsigned block;
extern unsigned block_size;

// How often a warp has met, ever: a measure of work that does not depend on a clock.
extern int64_t meetings;
// How many differences have been squared, ever: three for each distance to a point or a box.
extern int64_t squares;
// The most primitives and barriers that one warp of the last grid went through, and of those the barriers.
extern int64_t longest_chain;
extern int64_t most_barriers;

// Runs `body` in every thread of a grid. Returns the first fault, or nothing.
std::string run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body);

// Notes a fault. The thread goes on, as its neighbours on a GPU would, so the sanitiser sees what they read.
void fault(const char* message);

enum class Meeting { kBlockBarrier, kWarpBarrier, kShuffle, kBallot, kMin, kExit };

struct Exchange {
  uint64_t values[kLanes];
  uint64_t combined;  // of a ballot or a minimum
};

// Waits until the whole warp, or for kBlockBarrier the whole block, has come to the same kind of meeting.
const Exchange& meet(Meeting meeting, uint64_t value = 0);

// One variable in shared memory: its own heap block, so that it has red zones, and poisoned for each block.
class SharedVariable {
 public:
  explicit SharedVariable(size_t bytes);
  void* address();

 private:
  size_t bytes_;
  void* data_;
  uint64_t last_block_ = 0;
};

}  // namespace emulation
