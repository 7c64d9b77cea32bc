// Searches of a small cloud in which each query sweeps its columns, with points across the lanes.
#pragma once

#include "common/formulas.h"
#include "cpu/collectors.h"

namespace pointops::cpu::POINTOPS_ISA {

// From the query to N vectors of points, starting at `first`.
template <class T, class Dim, int N>
POINTOPS_INLINE void distances(const Tree<T>& columns, Dim dim, const T* query, int64_t first,
                               Vec<T> (&sums)[N]) {
  const auto gap = [&](int64_t d, int j)
                       POINTOPS_LAMBDA { return load(columns.column(d) + first + j * kLanes<T>) - query[d]; };
  unrolled<N>([&](int j) POINTOPS_LAMBDA { sums[j] = square(gap(0, j)); });
  for (int64_t d = 1; d < dim; ++d) {
    unrolled<N>([&](int j) POINTOPS_LAMBDA { sums[j] = add_square(sums[j], gap(d, j)); });
  }
}

// The first k points in a ball. Hits arrive in order, so nothing is sorted.
template <class T, class Dim>
class FirstInBall {
 public:
  FirstInBall(const Tree<T>& columns, Dim dim, const Request<T>& request)
      : columns_(columns),
        dim_(dim),
        request_(request),
        index_(std::min(request.k, columns.size()) + kStep + kLanes<T>),
        dist2_(std::min(request.k, columns.size()) + kStep + kLanes<T>) {}

  // Returns how many points it compared.
  POINTOPS_INLINE int64_t find(const T* query) {
    const int64_t size = round_up(columns_.size(), kBlock);
    Int<T>* index = index_.get();
    T* dist2 = dist2_.get();
    int64_t i = 0;
    const auto compare = [&](auto points) POINTOPS_LAMBDA {
      constexpr int kVectors = points / kLanes<T>;
      for (; i + points <= size && index - index_.get() < request_.k; i += points) {
        Vec<T> sums[kVectors];
        distances(columns_, dim_, query, i, sums);
        unrolled<kVectors>([&](int j) POINTOPS_LAMBDA {
          const Mask hits = less(sums[j], splat(request_.radius2));
          index = compress(index, load(columns_.index() + i + j * kLanes<T>), hits);
          if (request_.dist2) dist2 = compress(dist2, sums[j], hits);
        });
      }
    };
    compare(std::integral_constant<int, kStep>());
    compare(std::integral_constant<int, kBlock>());
    found_ = std::min<int64_t>(index - index_.get(), request_.k);
    return i;
  }

  POINTOPS_INLINE void write(int64_t row) const {
    request_.put_list(row, found_, index_.get(), dist2_.get());
  }

 private:
  static constexpr int kStep = 4 * kLanes<float>;  // points between two looks at the count
  static_assert(kStep % kBlock == 0);

  const Tree<T>& columns_;
  Dim dim_;
  const Request<T> request_;
  Buffer<Int<T>> index_;
  Buffer<T> dist2_;
  int64_t found_ = 0;
};

// The nearest k. Queries that lie far apart want different points, so a packet of them would sort nearly the
// whole cloud. Instead each sifts out a few more than k candidates, and the packet sorts those.
template <class T, class Dim>
class Sieve {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int L = kLanes<T>;

 public:
  static constexpr int64_t kMostNeighbors = 4 * kRun;  // longer lists take longer batches than TopK::take's

  Sieve(const Tree<T>& columns, Dim dim, const Request<T>& request, int64_t points)
      : columns_(columns),
        dim_(dim),
        request_(request),
        best_(request, points),
        size_(round_up(columns.size(), kBlock)),
        room_((size_ + kRun) | kBlock),
        minima_(round_up(2 * request.k, L) / L),
        dist2_(L * room_),
        index_(L * room_) {}

  // Finds and writes the neighbours of `count` consecutive queries, a packet's worth at most.
  void search(const T* queries, int64_t first, int count) {
    Int<T> rows[L], sifted[L] = {};
    store(rows, lane_numbers<Int<T>>() + Int<T>(first));
    for (int lane = 0; lane < count; ++lane)
      sifted[lane] =
          sift(queries + (first + lane) * dim_, &dist2_[lane * room_], &index_[lane * room_], minima_.get());
    best_.reset();
    const I counts = load(sifted);
    for (int64_t at = 0, most = max_across(counts)[0]; at < most; at += kRun) {
      V dist2[kRun / L][L];
      I index[kRun / L][L];
      for (int part = 0; part < kRun / L; ++part) {
        for (int lane = 0; lane < L; ++lane) {
          const int64_t from = lane * room_ + at + part * L;
          const auto real = lane_numbers<Int<T>>() + Int<T>(at + part * L) < sifted[lane];
          dist2[part][lane] = real ? load(&dist2_[from]) : splat(request_.radius2);
          index[part][lane] = real & load(&index_[from]);
        }
        transpose(dist2[part]);
        transpose(index[part]);
      }
      best_.take(dist2[0], index[0]);
    }
    best_.write(rows, count, true);
  }

 private:
  // Leaves the query's candidates in the two lists, and returns their number.
  __attribute__((noinline)) Int<T> sift(const T* query, T* __restrict all, Int<T>* __restrict index,
                                        V* __restrict minima) const {
    const int64_t groups = round_up(2 * request_.k, L);  // of every so-many-th point
    V least = splat(request_.radius2), most = V{};
    for (int64_t group = 0; group < groups; group += L) {
      V minimum = splat(request_.radius2);
      for (int64_t i = group; i < size_; i += groups) {
        V sums[1];
        distances(columns_, dim_, query, i, sums);
        store(all + i, sums[0]);
        minimum = min(sums[0], minimum);
      }
      minima[group / L] = minimum;
      least = min(minimum, least), most = max(minimum, most);
    }
    // A bound that k of the groups' minima meet is met by the k nearest points.
    V low = min_across(least), high = max_across(most);
    for (int step = 0; step < 5; ++step) {
      const V middle = low / 2 + high / 2;
      Int<T> within = 0;
      for (int64_t i = 0; i < groups / L; ++i) within += count_lanes(less_equal(minima[i], middle));
      const auto met = splat(within) >= Int<T>(request_.k);  // as a vector, since a branch would be a guess
      high = met ? middle : high;
      low = met ? low : middle;
    }
    // The candidates' positions come first, since fetching a few values costs less than compressing them all.
    Int<T>* end = index;
    I position = lane_numbers<Int<T>>();
    for (int64_t i = 0; i < size_; i += L, position += L)
      end = compress(end, position, less_equal(load(all + i), high));
    for (int64_t i = 0; i < end - index; ++i) all[i] = all[index[i]], index[i] = columns_.index()[index[i]];
    return end - index;
  }

  const Tree<T>& columns_;
  Dim dim_;
  const Request<T>& request_;
  TopK<T, false> best_;
  int64_t size_, room_;
  Buffer<V> minima_;
  Buffer<T> dist2_;
  Buffer<Int<T>> index_;
};

}  // namespace pointops::cpu::POINTOPS_ISA
