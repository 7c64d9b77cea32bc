// The kernels that a back end provides, and their arguments, which fields.h reads from Python by name.
//
// A `void*` array holds the compute type: float, or double if `Context::wide`. Outputs arrive uninitialised
// and kernels write every element. The caller has checked shapes and host scalars; kernels check whatever
// lies in tensors (lengths, ptr, start, counts, indices, frames). Any size may be zero, except the
// `dim` of Clouds.
#pragma once

#include "common/views.h"

namespace pointops {

// Memory and sorting from torch, on the call's device and stream. Both live until the call returns.
class Workspace {
 public:
  struct Sorted {
    const int64_t* keys;
    const int64_t* order;
  };
  virtual void* allocate(int64_t bytes) = 0;
  // Sorts stably, ascending, the first `size` keys of a block that allocate() returned.
  virtual Sorted sort(const int64_t* keys, int64_t size) = 0;

 protected:
  ~Workspace() = default;
};

enum class Algorithm { kAuto, kScan, kTree };  // tests force one; results never depend on it

struct Context {
  bool wide;
  int device;  // negative on the CPU
  int threads;
  void* stream;
  bool deterministic;
  Algorithm algorithm;
  Workspace* workspace;
};

struct FpsArgs {
  Clouds points;
  int64_t k;
  int64_t start;          // counts from each cloud's first point
  const int64_t* starts;  // (count), or null to use `start` for all
  const int64_t* counts;  // (count), or null to take k from each
  int64_t* idx;           // (count, k)
};

// kNN, ball query and tube query: of the points with dist2 < radius2, the k nearest or the k first.
// The result of pair (q, tap) begins at row query.start(q) * taps + tap * query.capacity(q).
// manhattan_search serves kNN alone, without frames, and fills `dist2` with sums of absolute differences.
struct SearchArgs {
  Clouds query;
  Clouds points;
  Pairing pairing;
  int64_t k;
  double radius2;  // rounded to the compute type before use; infinite for kNN
  bool by_index;
  bool pad_first;
  int64_t* idx;  // (query rows * taps, k)
  void* dist2;   // the same shape, or null
};

// Room for a tree of each cloud of a batch, in the back end's own form. A kernel checks that it is enough.
struct Forest {
  void* data;  // `row_bytes` for each row of the batch and `cloud_bytes` for each cloud, or null for no trees
  int64_t row_bytes;
  int64_t cloud_bytes;
};

struct BuildForestArgs {
  Clouds points;
  Forest forest;
};

// A search of points whose trees are built. The pairing has no frames.
struct SearchForestArgs {
  SearchArgs search;
  Forest forest;
};

// Shortens lists of k + 1 neighbours by the query's own row, or else by their last.
struct DropSelfArgs {
  int64_t lists;
  int64_t rows;  // list i belongs to row i % rows
  int64_t k;
  const int64_t* found_idx;  // (lists, k + 1)
  const void* found_dist2;
  int64_t* idx;  // (lists, k)
  void* dist2;

  template <class T>
  POINTOPS_INLINE void shorten(int64_t list) const {
    const int64_t own = list % rows;
    for (int64_t to = list * k, from = to + list; to < (list + 1) * k; ++to, ++from) {
      if (from == to + list && found_idx[from] == own) ++from;
      idx[to] = found_idx[from];
      static_cast<T*>(dist2)[to] = static_cast<const T*>(found_dist2)[from];
    }
  }
};

// Every point with dist2 < radius2, for each query.
struct Balls {
  Clouds query;
  Clouds points;
  Forest forest;  // of the points; without it they are scanned
  double radius2;
};

struct RadiusCountArgs {
  Balls balls;
  int64_t most;     // once the counts add up to more, the rest may be left at zero
  int64_t* counts;  // (query rows)
};

struct RadiusQueryArgs {
  Balls balls;
  const int64_t* ptr;  // (query rows + 1): the running sum of the counts
  int64_t pairs;       // its last
  int64_t* idx;        // (pairs), ascending for each query
  void* dist2;
};

// The gradients of the squared distances from queries to their neighbours. The pairing has no frames.
struct SearchBackwardArgs {
  Slots slots;
  int64_t dim;
  const void* query;   // (count, queries, dim)
  const void* points;  // (sources, rows, dim)
  const void* grad;    // (slots)
  void* grad_query;    // null when not wanted
  void* grad_points;
};

// Copies rows of any type.
struct GatherArgs {
  Slots slots;
  const void* values;  // (sources, rows, row_bytes)
  int64_t row_bytes;
  const void* fill;  // one element, in host memory, for missing rows; null for zeros
  int64_t element_bytes;
  void* out;  // (slots, row_bytes)
};

// Channels-first features, whose points are columns. blend_columns gives each query the weighted sum of its
// neighbours' columns, and spread_columns is its transpose. The pairing has no frames.
struct ColumnsArgs {
  Slots slots;
  int64_t channels;
  const void* weights;  // (slots), or null for ones
  const void* from;     // (count, channels, rows) to blend, (count, channels, queries) to spread
  void* to;             // the other of the two shapes
};

// A grouped row holds `dim` offsets, the time offset if the pairing has frames, then `channels` features.
struct GroupArgs {
  Slots slots;
  int64_t dim;
  int64_t channels;
  const void* points;    // (sources, rows, dim)
  const void* centers;   // (count, queries, dim)
  const void* features;  // (sources, rows, channels)
  void* out;
};

// Each gradient is null when it is not wanted. With dim = 0 this is the backward pass of gather.
struct GroupBackwardArgs {
  Slots slots;
  int64_t dim;
  int64_t channels;
  const void* grad;
  void* grad_points;
  void* grad_centers;
  void* grad_features;
};

// The backward pass of grouping points around centres that were picked from them. The pairing has no frames.
struct PatchifyBackwardArgs {
  Slots slots;
  int64_t dim;
  const int64_t* picks;      // (count, queries): each centre's index, or -1
  const void* grad_centers;  // (count, queries, dim), or null for zeros
  const void* grad_offsets;  // (slots, dim)
  void* grad_points;
};

// A pair with an empty cloud or a non-finite point has a NaN loss, and -1 for all its nearest points.
struct ChamferArgs {
  Clouds x;
  Clouds y;
  bool squared;
  void* loss;          // (count)
  int64_t* x_nearest;  // (rows of x): an index into y, or -1
  int64_t* y_nearest;
};

struct ChamferBackwardArgs {
  Clouds x;
  Clouds y;
  bool squared;
  bool reduced;  // to one loss: the sum of the pairs' losses over `divisor`
  int64_t divisor;
  const void* grad;  // (count), or one value if reduced
  const int64_t* x_nearest;
  const int64_t* y_nearest;
  void* grad_x;  // null when not wanted
  void* grad_y;

  template <class T>
  POINTOPS_INLINE T grad_of_pair(int64_t b) const {
    return static_cast<const T*>(grad)[reduced ? 0 : b] / divisor;
  }
};

// The inverse-distance mean of each query's neighbours. They come nearest first, and the pairing has no
// frames.
struct InterpolateArgs {
  Slots slots;
  int64_t channels;
  double power;          // finite in the compute type
  double eps;            // added to each distance
  const void* dist2;     // (slots)
  const void* features;  // (sources, rows, channels)
  void* out;             // (count, queries, channels)
};

struct InterpolateBackwardArgs {
  InterpolateArgs forward;  // `out` is null
  const void* grad;
  void* grad_dist2;  // null when not wanted
  void* grad_features;
};

enum class Pool { kSum, kMean, kMax };

// Pools (weight . offset) times or plus the features over each anchor's slots that are not missing.
struct TubeAggregateArgs {
  Slots slots;
  int64_t channels;
  bool multiply;
  Pool pool;
  const void* points;    // (sources, rows, 3)
  const void* anchors;   // (count, queries, 3)
  const void* weight;    // (channels, 3)
  const void* features;  // (sources, rows, channels), or null to pool the offset map alone
  void* out;             // (count, queries, taps, channels)
};

// The maximum sends its gradient to the first slot that attains it.
struct TubeAggregateBackwardArgs {
  TubeAggregateArgs forward;  // `out` is null
  const void* grad;
  void* grad_weight;
  void* grad_features;  // null when not wanted
  void* grad_offsets;   // (slots, 3), or null when not wanted
};

// Numbers the occupied cells through the batch, in the order of their first points.
struct VoxelCellsArgs {
  Clouds points;
  double size;       // positive and finite
  int64_t* inverse;  // (rows of points): the cell, or -1
  int64_t* ptr;      // (count + 1): each cloud's first cell
};

// Sums each cell's rows in double and in their order. A cell without rows has the mean zero.
struct VoxelMeansArgs {
  const void* values;      // (rows, width)
  const int64_t* inverse;  // (rows)
  int64_t rows;
  int64_t width;
  int64_t cells;
  void* means;      // (cells, width)
  int64_t* counts;  // (cells)
};

// Follows a search of three-dimensional clouds for their own points, and so checks nothing again.
struct NormalsArgs {
  Clouds points;
  int64_t k;
  const int64_t* idx;        // (rows of points, k)
  const double* viewpoints;  // (count, 3), or null
  void* normals;             // (rows of points, 3)
  void* curvature;           // (rows of points)
};

// Every kernel and its arguments. The back ends' declarations and tables, and the bindings, follow from this.
#define POINTOPS_KERNELS(X)                        \
  X(fps, FpsArgs)                                  \
  X(search, SearchArgs)                            \
  X(manhattan_search, SearchArgs)                  \
  X(build_forest, BuildForestArgs)                 \
  X(search_forest, SearchForestArgs)               \
  X(drop_self, DropSelfArgs)                       \
  X(radius_count, RadiusCountArgs)                 \
  X(radius_query, RadiusQueryArgs)                 \
  X(search_backward, SearchBackwardArgs)           \
  X(gather, GatherArgs)                            \
  X(blend_columns, ColumnsArgs)                    \
  X(spread_columns, ColumnsArgs)                   \
  X(group, GroupArgs)                              \
  X(group_backward, GroupBackwardArgs)             \
  X(patchify_backward, PatchifyBackwardArgs)       \
  X(chamfer, ChamferArgs)                          \
  X(chamfer_backward, ChamferBackwardArgs)         \
  X(interpolate, InterpolateArgs)                  \
  X(interpolate_backward, InterpolateBackwardArgs) \
  X(voxel_cells, VoxelCellsArgs)                   \
  X(voxel_means, VoxelMeansArgs)                   \
  X(normals, NormalsArgs)                          \
  X(tube_aggregate, TubeAggregateArgs)             \
  X(tube_aggregate_backward, TubeAggregateBackwardArgs)
#define POINTOPS_DECLARE(name, Args) void name(const Context&, const Args&);

template <class Args>
using Kernel = void (*)(const Context&, const Args&);

struct Backend {
#define POINTOPS_MEMBER(name, Args) Kernel<Args> name;
  POINTOPS_KERNELS(POINTOPS_MEMBER)
};

namespace cuda {
const Backend& backend();
}

}  // namespace pointops
