// The numbers by which the host chooses a kernel and its grid. No result depends on them.
//
// Unless they say otherwise, all are estimates for a large GPU. The times come from counting instructions,
// and no threshold has been timed against the choice on its other side. `python -m bench.ops --algorithms`
// would time scan against tree.
#pragma once

#include <cstdint>

namespace pointops::cuda::cost {

// Searches, in nanoseconds.
constexpr double kScanPair = 0.0012;        // a query and a point, when a warp has one query
constexpr double kSharedScanPair = 0.0004;  // when several queries share each load
constexpr double kLoneScanPoint = 8;        // when too few queries occupy the GPU
constexpr double kTreeSorts = 300'000;      // whatever the size
constexpr double kTreePoint = 0.6;
constexpr double kTreeQuery = 1.5;

constexpr int64_t kFewestQueriesByThread = 16'384;    // a thread for each must occupy the GPU
constexpr int64_t kFewestQueriesForPackets = 50'000;  // if their tree is there already
constexpr int64_t kFewestQueriesForOwnTree = 200'000;
constexpr int64_t kMostPointsPerPacketQuery = 4;  // sparser queries share too little of a descent

// With fewer picks, scanning for each costs less than the two sorts that build a tree.
constexpr int64_t kFewestPicksForTree = 16;

// FPS in rounds, in nanoseconds. The pick alone was timed, on an H200 with a KITTI sweep.
constexpr double kFpsPick = 1200;
constexpr double kFpsRound = 15'000;        // two launches, each a chain of some dozens of loads
constexpr double kFpsRoundGroup = 100;      // for each 1,024 points
constexpr double kFpsShareForRounds = 0.5;  // of the time that the picks would take one after another

// Counted in emulation, scans take 30 to 60 rounds. A spare round still costs its two launches.
constexpr int64_t kFewestFpsRounds = 32;
constexpr int64_t kMostFpsRounds = 128;
constexpr int kMostFpsVisits = 32;  // to groups and leaves, by one candidate in one round

// A packed batch is planned as if it had no more clouds than this, since one of them may hold most points.
constexpr int64_t kMostPlannedClouds = 16;

// The blocks that occupy the GPU, and the most elements that a thread takes once they do.
constexpr int64_t kElementBlocks = 1024;
constexpr int64_t kTubeBlocks = 512;
constexpr int64_t kMostElementsPerThread = 16;

}  // namespace pointops::cuda::cost
