// Both clouds are rounded to one grid, on which squared distances are exact integers. In units of its cells:
//
// - Rounding moves a point by at most sqrt(dim) / 2, and so changes a distance by at most sqrt(dim).
// - A distance is below 2^15, and the exact formula has it to (dim + 3) * 2^-25 of itself.
//
// So a point cannot be among the k nearest if on the grid it lies further than the k-th by twice the sum of
// those errors. If more points lie within that margin than were kept, the query's packet is scanned instead.
#include "cpu/screen.h"

#include <atomic>
#include <cmath>
#include <mutex>
#include <vector>

#include "common/formulas.h"
#include "cpu/collectors.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

using V = Vec<float>;
using I = Vec<int32_t>;
constexpr int L = kLanes<float>;
constexpr int kPackets = L == 16 ? 4 : 2;  // at a time, as the registers allow
constexpr int kTile = kPackets * L;
constexpr int kPointsAtOnce = L == 16 ? 6 : 4;

class Grid {
  // Twice a coordinate fits 16 bits, and a squared distance 31, in up to kMostDim dimensions.
  static constexpr float kRadius = 16'000;
  static constexpr int64_t kMostDim = 1 << 16;
  // Between these, no error of the exact formula by underflow comes near a cell, and nothing overflows.
  static constexpr float kLeastReach2 = 0x1p-60f, kMostReach2 = 0x1p100f;
  static constexpr int64_t kCenterSamples = 64;

 public:
  Grid(const Cloud<float>& query, const Cloud<float>& points, int threads)
      : dim_(points.dim), center_(round_up(dim_, L)) {
    for (int64_t i = 0; i < kCenterSamples; ++i) {
      const float* const row = points.rows + points.size * i / kCenterSamples * dim_;
      for (int64_t d = 0; d < dim_; ++d) center_[d] += row[d] / kCenterSamples;
    }
    reach(points, threads);
    if (&query != &points) reach(query, threads);
    scale_ = kRadius / std::sqrt(reach2_);
  }

  bool usable() const { return dim_ <= kMostDim && reach2_ > kLeastReach2 && reach2_ < kMostReach2; }
  int64_t words() const { return (dim_ + 1) / 2; }
  // Twice the errors above, and a cell for the rounding in this file.
  float margin() const { return 2 * std::sqrt(float(dim_)) + (dim_ + 3) * 0x1p-9f + 1; }
  std::vector<int32_t> scratch() const { return std::vector<int32_t>(dim_ + 2 * L); }

  // Writes `factor` times the point's cell, two coordinates to a word. Returns the cell's squared length.
  POINTOPS_INLINE int32_t round(const float* row, int factor, std::vector<int32_t>& scratch,
                                int32_t* to) const {
    int32_t* const cell = scratch.data();
    I length2{};
    for_each_vector<float>(dim_, [&](int64_t d, auto part) POINTOPS_LAMBDA {
      const V scaled = (part.load(row + d) - load(&center_[d])) * scale_;
      const I rounded = __builtin_convertvector(scaled + (scaled < 0 ? splat(-0.5f) : splat(0.5f)), I);
      length2 += rounded * rounded;
      store(cell + d, rounded * factor);
    });
    for_each_vector<int32_t>(words(), [&](int64_t w, auto part) POINTOPS_LAMBDA {
      part.store(to + w, (load(cell + w) & 0xffff) | load(cell + words() + w) * 0x10000);
    });
    return sum_across(length2);
  }

 private:
  // Widens the grid to hold the cloud. A point that is not finite makes it unusable.
  void reach(const Cloud<float>& cloud, int threads) {
    std::mutex widening;
    parallel_for(threads, cloud.size, cost::kScreenRow(dim_), [&](int64_t begin, int64_t end) {
      float most = 0;
      for (int64_t i = begin; i < end; ++i) {
        V sum{};
        for_each_vector<float>(dim_, [&](int64_t d, auto part) POINTOPS_LAMBDA {
          sum = add_square(sum, part.load(cloud.rows + i * dim_ + d) - load(&center_[d]));
        });
        most = max(min(sum_across(sum), kInfinity<float>), most);
      }
      const std::lock_guard lock(widening);
      reach2_ = max(most, reach2_);
    });
  }

  int64_t dim_;
  std::vector<float> center_;
  float reach2_ = 0, scale_;
};

struct RoundedPoints {
  Buffer<int32_t> words, length2;

  RoundedPoints(const Grid& grid, const Cloud<float>& points, int threads)
      : words(points.size * grid.words()), length2(points.size) {
    parallel_for(threads, points.size, cost::kScreenRow(points.dim), [&](int64_t begin, int64_t end) {
      auto scratch = grid.scratch();
      for (int64_t i = begin; i < end; ++i) {
        length2[i] = grid.round(points.rows + i * points.dim, 1, scratch, &words[i * grid.words()]);
      }
    });
  }
};

// One thread's search of tiles of queries.
class Screen {
 public:
  Screen(const Cloud<float>& query, const Cloud<float>& points, const Request<float>& request,
         const Grid& grid, const RoundedPoints& rounded)
      : query_(query),
        points_(points),
        request_(request),
        grid_(grid),
        rounded_(rounded),
        margin_(grid.margin()),
        kept_(std::min<int64_t>(
            cost::kScreenCandidates(request.k) + cost::kScreenDoubt(request.k) * points.dim, points.size)),
        tile_(grid.words() * kPackets),
        rough_idx_(L * kept_),
        rough_request_{kept_, kInfinity<float>, false, false, 0, rough_idx_.get(), nullptr},
        best_(request, points.size),
        exact_dist2_(best_.batch()),
        exact_index_(best_.batch()) {
    for (int p = 0; p < kPackets; ++p) rough_.emplace_back(rough_request_, points.size);
  }

  // Returns whether screening settled any of the tile's packets. The others are scanned.
  bool search(int64_t tile) {
    const int64_t begin = tile * kTile, end = std::min(begin + kTile, query_.size);
    fill(begin, end);
    find_candidates();
    bool settled = false;
    for (int64_t first = begin; first < end; first += L) {
      const int count = std::min<int64_t>(L, end - first);
      recheck(rough_[(first - begin) / L], first, count) ? void(settled = true) : scan(first, count);
    }
    return settled;
  }

 private:
  // Spare lanes repeat the last query.
  void fill(int64_t begin, int64_t end) {
    auto scratch = grid_.scratch(), words = grid_.scratch();
    for (int i = 0; i < kTile; ++i) {
      const float* const row = query_.rows + std::min(begin + i, end - 1) * query_.dim;
      length2_[i / L][i % L] = grid_.round(row, -2, scratch, words.data());
      for (int64_t w = 0; w < grid_.words(); ++w) tile_[w * kPackets + i / L][i % L] = words[w];
    }
  }

  // The squared distances on the grid, |q|² + |p|² - 2 q·p, to a few points. Returns the packets that have
  // one within their limits, and writes nothing if none has. Inlined, the sums leave the registers.
  template <bool Fused>
  __attribute__((noinline)) Mask multiply(int64_t first, const V* limits,
                                          V (&dist2)[kPackets][kPointsAtOnce]) const {
    const int64_t words = grid_.words();
    const int32_t* const points = &rounded_.words[first * words];
    const int32_t* const next =
        &rounded_.words[std::min(first + kPointsAtOnce, points_.size - kPointsAtOnce) * words];
    const auto each = [&](auto f) POINTOPS_LAMBDA {
      unrolled<kPackets * kPointsAtOnce>([&](int i) POINTOPS_LAMBDA { f(i % kPackets, i / kPackets); });
    };
    I sums[kPackets][kPointsAtOnce];
    each([&](int p, int j) POINTOPS_LAMBDA { sums[p][j] = length2_[p] + rounded_.length2[first + j]; });
    for (int64_t w = 0; w < words; ++w) {
      __builtin_prefetch(next + w * kPointsAtOnce);
      each([&](int p, int j) POINTOPS_LAMBDA {
        sums[p][j] =
            add_pair_products<Fused>(sums[p][j], tile_[w * kPackets + p], splat(points[j * words + w]));
      });
    }
    Mask near = 0;
    unrolled<kPackets>([&](int p) POINTOPS_LAMBDA {
      I least = sums[p][0];
      unrolled<kPointsAtOnce>([&](int j) POINTOPS_LAMBDA { least = min(sums[p][j], least); });
      near |= Mask{less_equal(__builtin_convertvector(least, V), limits[p]) != 0} << p;
    });
    if (near)
      each([&](int p, int j) POINTOPS_LAMBDA { dist2[p][j] = __builtin_convertvector(sums[p][j], V); });
    return near;
  }

  // No point further than this on the grid is among a lane's k nearest. It only ever falls.
  POINTOPS_INLINE V limit(const TopK<float, false>& rough) const {
    return square(square_root(rough.dist2_in(request_.k - 1)) + margin_);
  }

  void find_candidates() {
    const int64_t size = points_.size;
    const bool fused = fuses_pairs();
    TopK<float, false>* const rough = rough_.data();
    V limits[kPackets];
    for (int p = 0; p < kPackets; ++p) rough[p].reset(), limits[p] = limit(rough[p]);
    for (int64_t next = 0; next < size; next += kPointsAtOnce) {
      const int64_t first = std::min(next, size - kPointsAtOnce);  // the last few overlap those before
      V dist2[kPackets][kPointsAtOnce];
      Mask near = fused ? multiply<true>(first, limits, dist2) : multiply<false>(first, limits, dist2);
      for (; near; near &= near - 1) {
        const int p = first_lane(near);
        for (int j = next - first; j < kPointsAtOnce; ++j) {
          rough[p].offer(dist2[p][j] <= limits[p] ? dist2[p][j] : splat(kNaN<float>), first + j);
        }
        rough[p].end_block();
        limits[p] = limit(rough[p]);
      }
    }
  }

  // Measures a packet's candidates and writes the nearest. Returns false if there may be more than were kept.
  bool recheck(TopK<float, false>& rough, int64_t first, int count) {
    int32_t rows[L];
    store(rows, lane_numbers<int32_t>());
    rough.write(rows, L, true);
    int64_t candidates = 0;
    while (candidates < kept_ && less_equal(rough.dist2_in(candidates), limit(rough))) ++candidates;
    if (candidates == kept_) return false;
    best_.reset();
    for (int64_t slot = 0; slot < candidates;) {
      for (int64_t j = 0; j < best_.batch(); ++j, ++slot) {
        exact_dist2_[j] = splat(request_.radius2), exact_index_[j] = I{};
        if (slot < candidates) measure(first, count, slot, exact_dist2_[j], exact_index_[j]);
      }
      best_.take(exact_dist2_.get(), exact_index_.get());
    }
    store(rows, lane_numbers<int32_t>() + int32_t(first));
    best_.write(rows, count, true);
    return true;
  }

  // The exact distance from each lane's query to its candidate in this slot, summed in the order of the axes.
  POINTOPS_INLINE void measure(int64_t first, int count, int64_t slot, V& dist2, I& index) const {
    const int64_t dim = query_.dim;
    const float *from[L], *to[L];
    for (int lane = 0; lane < L; ++lane) {
      index[lane] = rough_idx_[lane * kept_ + slot];
      from[lane] = query_.rows + (first + std::min(lane, count - 1)) * dim;
      to[lane] = points_.rows + std::max(index[lane], 0) * dim;
    }
    V sum{};
    for_each_vector<float>(dim, [&](int64_t d, auto part) POINTOPS_LAMBDA {
      V gaps[L];
      unrolled<L>([&](int lane)
                      POINTOPS_LAMBDA { gaps[lane] = part.load(from[lane] + d) - part.load(to[lane] + d); });
      transpose(gaps);
      unrolled<L>([&](int axis) POINTOPS_LAMBDA { sum = add_square(sum, gaps[axis]); });
    });
    dist2 = index < 0 ? splat(request_.radius2) : sum;  // a lane with fewer candidates
    index = max(index, I{});
  }

  void scan(int64_t first, int count) const {
    Request<float> part = request_;
    part.idx += first * part.k;
    if (part.dist2) part.dist2 += first * part.k;
    find_neighbors(Cloud<float>{query_.rows + first * query_.dim, count, query_.dim}, points_, part,
                   Strategy::kScan, 1);
  }

  const Cloud<float>&query_, &points_;
  const Request<float>& request_;
  const Grid& grid_;
  const RoundedPoints& rounded_;
  float margin_;
  int64_t kept_;    // candidates for each query
  Buffer<I> tile_;  // (words, kPackets): minus twice the queries
  I length2_[kPackets] = {};
  Buffer<int64_t> rough_idx_;
  const Request<float> rough_request_;
  std::vector<TopK<float, false>> rough_;
  TopK<float, false> best_;
  Buffer<V> exact_dist2_;
  Buffer<I> exact_index_;
};

}  // namespace

bool screen(const Cloud<float>& query, const Cloud<float>& points, const Request<float>& request,
            int threads) {
  static_assert(cost::kFewestScreenedQueries > L, "a packet that is scanned must not come back here");
  if (!screen_pays(query, points, request)) return false;
  const Grid grid(query, points, threads);
  if (!grid.usable()) return false;
  const RoundedPoints rounded(grid, points, threads);
  // A far outlier or many duplicates leave the grid too coarse. So if the first tile fails, the attempt ends.
  std::atomic<bool> succeeded{false}, abandoned{false};
  const double cycles = kPackets * cost::kScreenShare * cost::kScanPacket(points.size * points.dim);
  parallel_for(threads, round_up(query.size, kTile) / kTile, cycles, [&](int64_t begin, int64_t end) {
    Screen tiles(query, points, request, grid, rounded);
    for (int64_t tile = begin; tile < end && !abandoned; ++tile) {
      if (tiles.search(tile)) succeeded = true;
      if (!succeeded) abandoned = true;
    }
  });
  return !abandoned;
}

}  // namespace pointops::cpu::POINTOPS_ISA
