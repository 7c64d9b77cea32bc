// The numbers by which the CPU kernels choose an algorithm and share out work. No result depends on them.
//
// "Fitted" ones were fitted to timings on AVX-512, which were not kept. "Estimated" ones have no timing on
// record. None has been timed on more than two threads.
// docs/architecture.md gives a measurement of the choices that they make.
#pragma once

#include "common/views.h"

namespace pointops::cpu::cost {

// A cost that grows with one size, which each use names. It is in processor cycles unless it says otherwise.
struct Linear {
  double fixed;
  double each;
  POINTOPS_INLINE constexpr double operator()(double size) const { return fixed + each * size; }
};

// Less work, in cycles, stays with one thread. Measured: calls of up to 25 µs took longer on two.
constexpr double kLeastShared = 100'000;

// Sharing work among threads. Estimated.
constexpr double kLeastTask = 12'000;  // cycles; a smaller task does not repay handing it out
constexpr int kTasksPerThread = 16;    // so that one that ends early can help the others
// A cloud gets every thread if it is this many times a thread's part of the batch, and this many cycles.
constexpr double kSharedCloudExcess = 1.15;
constexpr double kLeastSharedCloud = 20 * kLeastTask;
constexpr int64_t kLeastSharedTree = 4096;  // points; one thread builds a smaller tree
constexpr int kSubtreesPerThread = 4;
constexpr double kSideBySidePoint = 30;    // the least cycles that a point adds to building a tree
constexpr double kAlikeSizes = 0.5;        // clouds within this fraction of each other take as long to build
constexpr int64_t kLeastSharedWidth = 16;  // channels; narrower gradient rows of a cloud stay with one thread
constexpr int64_t kMostCachedTree = 200'000;  // points; in a larger tree, prefetching pays
constexpr int64_t kPrefetchedValues = 512;    // how far ahead, in rows that are passed through once

// The steps of a search. Fitted.
constexpr Linear kMerge{6, 1 / 40.0};  // a candidate into a packet's lists, by k
constexpr double kMergeSorting = 0.2;  // more for each of the first kMostSorted neighbours
constexpr int64_t kMostSorted = 64;
constexpr double kMergedPerNeighbor = 2;        // candidates that a scan merges
constexpr Linear kScanPacket{50, 1};            // by coordinates compared
constexpr double kInOrderQuery = 40;            // before its first comparison
constexpr Linear kInOrderVector{4, 1};          // a vector of points, by dimension
constexpr double kSieveCloud = 1000;            // laying out the columns
constexpr double kSieveQuery = 120;             // before its first comparison
constexpr Linear kSieveVector{5, 1};            // a vector of points, by dimension
constexpr double kSieveCandidate = 10;          // besides its merge
constexpr Linear kBuildPoint{25, 5};            // by dimension
constexpr double kDescentPacket = 300;          // before its first leaf
constexpr Linear kDescentVisits{100, 6};        // points, by k
constexpr double kDescentCoordinate = 1.5;      // of a visited point
constexpr double kDescentMergedShare = 0.5;     // of the visited points
constexpr double kDoubtPerDimension = 1 / 4.0;  // above three dimensions, trees cost this factor more
constexpr double kMostDoubt = 2.5;

// Trial descents above three dimensions, in units of one leaf of a scan. Estimated.
constexpr double kSingleLevel = 60;   // a level of one query's descent, divided by the dimension
constexpr Linear kSingleLeaf{3, 40};  // by 1 / dimension
constexpr double kPacketLeaf = 1.3;
constexpr double kCheapestPacket = 20;  // a cheaper single descent wins without a trial of packets

// How many trials a choice may spend. Estimated.
constexpr int64_t kQueriesPerBallTrial = 16;
constexpr int64_t kMostBallTrials = 8;
constexpr int64_t kQueriesPerPacketTrial = 1024;
constexpr int64_t kMostPacketTrials = 16;
constexpr int kSingleTrialsPerPacketTrial = 4;
constexpr int64_t kMostSwept = 8192;  // points; beyond it, the columns or a misleading trial cost too much

// Crowded balls, which a scan of the first points fills sooner than a descent. Estimated.
constexpr int64_t kCrowdedLeaves = 32;        // a descent that visits this many
constexpr int64_t kScannedPerVisited = 4;     // leaves that a scan covers in the time of one visit
constexpr int64_t kPacketsAfterFailure = 16;  // before a scan is tried again

// Selection without packets. Measured at one size: the 600,000 nearest of a million take 0.05 s, against 0.5
// s.
constexpr int64_t kMostSelectQueries = 4;
constexpr int64_t kLeastSelectedPerQuery = 16'384;

// Walks down a built tree, a query at a time. Fitted on a KITTI sweep and a million points, for k up to 64.
constexpr Linear kWalk{200, 70};  // by k
// With fewer points than this for each query, packets are faster.
constexpr Linear kPointsPerWalk{3, 3};  // by the neighbours after the first
constexpr double kMostPointsPerWalk = 80;
// These are estimated.
constexpr int64_t kPointsPerBallWalk = 32;  // in a radius query
constexpr int64_t kMostWalkedNeighbors = 256;
constexpr int64_t kMostWalkedDim = 6;
constexpr double kBall = 500;  // one query's, which only sets the size of tasks

// Screening in many dimensions. Estimated.
constexpr int64_t kLeastScreenedDim = 32;
constexpr int64_t kFewestScreenedQueries = 48;
constexpr Linear kFewestScreenedPoints{256, 16};  // by k
constexpr Linear kScreenCandidates{5, 1.1};       // kept for each query, by k
constexpr Linear kScreenDoubt{3 / 640.0,
                              1 / 640.0};  // more for each dimension, since distances crowd together
constexpr Linear kScreenRow{10, 1 / 4.0};  // rounding a point, by dimension
constexpr double kScreenShare = 0.3;       // of a scan's time
// The coordinates in a cloud from which it pays. Fitted to a few timings on either side.
constexpr Linear kLeastScreened{24'000, 300};       // by k
constexpr int64_t kLeastScreenedBothWays = 64'000;  // where one scan would serve both directions

// From this dimension on, one scan serves both directions of the Chamfer distance. Estimated.
constexpr int64_t kLeastMutualDim = 8;

// Farthest point sampling. Estimated.
constexpr int64_t kFpsLeastLeaf = 128;  // points
constexpr int64_t kFpsPicksPerLeaf = 4;
constexpr int64_t kFpsFewestPicksForTree = 80;
constexpr int64_t kFpsFewestLeaves = 6;
constexpr int64_t kFpsMostRoundDim = 4;               // in more dimensions, picks are never local
constexpr int64_t kFpsLeastCloudForRounds = 100'000;  // points, when only the cache gains
constexpr int64_t kFpsLeastCloudForSharing = 60'000;  // points, when threads share the rounds
constexpr int64_t kFpsSmallestRound = 256;            // picks
constexpr int64_t kFpsGroupsPerThread = 4;            // fewer would leave most picks along the seams
constexpr double kFpsLoneCloud = 0.9;     // the part of a batch from which threads share one cloud
constexpr Linear kFpsPick{100, 0.08};     // by the cloud's coordinates
constexpr int64_t kFpsCostlyPicks = 200;  // the tree makes later ones cheap

// Where a search by Manhattan distance builds trees. Estimated.
constexpr int64_t kMostManhattanTreeDim = 6;
constexpr int64_t kLeastManhattanTree = 256;  // queries, and points

// One neighbour slot, which only sets the size of tasks. Estimated.
constexpr Linear kGatherSlot{2, 1 / 12.0};  // by bytes
constexpr Linear kGroupSlot{3, 1 / 3.0};    // by channels, as are the rest
constexpr Linear kScatterSlot{3, 1 / 4.0};
constexpr Linear kCenterGradientSlot{1, 1};
constexpr Linear kChamferGradientSlot{0, 2};
constexpr Linear kInterpolateSlot{10, 1 / 6.0};
constexpr Linear kDistanceGradientSlot{30, 1 / 6.0};
constexpr Linear kTubeSlot{5, 1 / 6.0};
constexpr Linear kTubeGradientSlot{5, 1 / 3.0};

// One point, which likewise only sets the size of tasks. Estimated.
constexpr double kCellPoint = 30;
constexpr Linear kNormalPoint{120, 6};    // by k
constexpr int64_t kLeastCellPart = 8192;  // points; fewer do not repay merging a thread's cells

}  // namespace pointops::cpu::cost
