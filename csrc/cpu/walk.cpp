// The lists in which a walk keeps its best points.
#include "cpu/walk.h"

#include "cpu/kernels.h"
#include "cpu/sorting.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// The lanes in which (dist2, index) is nearer than the bound, or as near with a lower index. Distances order
// as their bits do, and without a sign those of a NaN come last.
template <class V, class I>
POINTOPS_INLINE I comes_before(V dist2, I index, V bound, I bound_index) {
  return ((I)dist2 & std::numeric_limits<Scalar<I>>::max()) + (index < bound_index) < (I)bound;
}

template <class T>
class NearestPoint {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int L = kLanes<T>;

 public:
  static constexpr bool kByIndex = false;

  explicit NearestPoint(const Request<T>& request) : request_(request) {}

  POINTOPS_INLINE void reset() { best_ = splat(request_.radius2), index_ = splat<Int<T>>(-1); }
  POINTOPS_INLINE I wants(V dist2, I lowest) const { return comes_before(dist2, lowest, best_, index_); }
  POINTOPS_INLINE void offer(const Distances<T>& dist2, const Int<T>* index) {
    V least = best_;
    unrolled<kBlock / L>([&](int j) POINTOPS_LAMBDA { least = min(dist2[j], least); });
    least = min_across(least);
    I lowest = least == best_ ? index_ : splat<Int<T>>(kMaxCloudSize);
    unrolled<kBlock / L>([&](int j) POINTOPS_LAMBDA {
      lowest = dist2[j] == least ? min(load(index + j * L), lowest) : lowest;
    });
    best_ = least, index_ = min_across(lowest);
  }
  POINTOPS_INLINE void write(int64_t row) const { request_.put(row, index_[0], best_[0]); }

 private:
  const Request<T> request_;
  V best_{};
  I index_{};
};

// The k nearest points, or the k first by index, kept in order across the lanes of a few vectors.
template <class T, bool ByIndex>
class SortedPoints {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  using K = Key<T>;
  static constexpr int L = kLanes<T>;
  static constexpr Int<T> kEmpty = ByIndex ? kMaxCloudSize : 0;  // with the radius, it follows every hit

 public:
  static constexpr bool kByIndex = ByIndex;

  explicit SortedPoints(const Request<T>& request)
      : request_(request), size_(round_up(request.k, L)), dist2_(size_ + L), index_(size_ + L) {}

  POINTOPS_INLINE void reset() {
    bound_ = splat(request_.radius2), bound_index_ = splat(kEmpty);
    for (int64_t at = 0; at < size_; at += L) store(&dist2_[at], bound_), store(&index_[at], bound_index_);
  }
  POINTOPS_INLINE I wants(V dist2, I lowest) const {
    if (ByIndex) return (lowest < bound_index_) & (dist2 < request_.radius2);
    return comes_before(dist2, lowest, bound_, bound_index_);
  }
  POINTOPS_INLINE void offer(const Distances<T>& dist2, const Int<T>* index) {
    T all[kBlock];
    Mask wanted = 0;
    unrolled<kBlock / L>([&](int j) POINTOPS_LAMBDA {
      store(all + j * L, dist2[j]);
      wanted |= lanes_where(wants(dist2[j], load(index + j * L))) << j * L;
    });
    if (!wanted) return;
    K entering[kBlock];
    int count = 0;
    update(0, [&](K* keys) POINTOPS_LAMBDA {
      for (; wanted; wanted &= wanted - 1) {
        const int lane = first_lane(wanted);
        entering[count++] = insert(keys, key(splat(all[lane]), splat(index[lane]), 0));
      }
    });
    for (int64_t at = L; at < size_; at += L) {
      update(at, [&](K* keys) POINTOPS_LAMBDA {
        for (int i = 0; i < count; ++i) entering[i] = insert(keys, entering[i]);
      });
    }
    bound_ = splat(dist2_[request_.k - 1]), bound_index_ = splat(index_[request_.k - 1]);
  }
  POINTOPS_INLINE void write(int64_t row) const {
    int64_t found = 0;
    for (int64_t at = 0; at < size_; at += L)
      found += count_lanes(less(load(&dist2_[at]), splat(request_.radius2)));
    request_.put_list(row, std::min(found, request_.k), index_.get(), dist2_.get());
  }

 private:
  struct LaneUp {
    static constexpr int lane(int i) { return kLanes<double> - 1 + i; }
  };
  struct LastLane {
    static constexpr int lane(int) { return kLanes<double> - 1; }
  };

  static POINTOPS_INLINE K key(V dist2, I index, int part) {
    return ByIndex ? K::pack(index, (I)dist2, part) : K::pack((I)dist2, index, part);
  }

  // Lets `change` work on the keys of one vector of the list.
  template <class Change>
  POINTOPS_INLINE void update(int64_t at, Change change) {
    K keys[K::kParts];
    unrolled<K::kParts>(
        [&](int part) POINTOPS_LAMBDA { keys[part] = key(load(&dist2_[at]), load(&index_[at]), part); });
    change(keys);
    I index, bits;
    K::unpack(keys, 1, ByIndex ? index : bits, ByIndex ? bits : index);
    store(&dist2_[at], (V)bits), store(&index_[at], index);
  }

  // Each slot keeps its key, or takes the new one or its predecessor's. Returns the key that falls off the
  // end.
  static POINTOPS_INLINE K insert(K* keys, K entering) {
    const K last = keys[K::kParts - 1];
    K before = K::template shuffled<LaneUp>(K{}, last), leaving = K::template shuffled<LastLane>(last, last);
    unrolled<K::kParts>([&](int part) POINTOPS_LAMBDA {
      K offered = entering;
      K::order(before, offered);
      before = keys[part];
      K::order(keys[part], offered);
    });
    K::order(entering, leaving);
    return leaving;
  }

  const Request<T> request_;
  int64_t size_;
  Buffer<T> dist2_;
  Buffer<Int<T>> index_;
  V bound_{};
  I bound_index_{};
};

}  // namespace

template <class T>
void walk(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request, int threads) {
  const int64_t bunches = round_up(query.size, kAbreast) / kAbreast;
  parallel_for(threads, bunches, kAbreast * cost::kWalk(request.k), [&](int64_t first, int64_t last) {
    const int64_t begin = first * kAbreast, end = std::min(last * kAbreast, query.size);
    with_dim<T>(points.dim, [&](T, auto dim) {
      const auto run = [&](auto list) { Walker(points, dim).search(query.rows, begin, end, list); };
      if (request.by_index) return run(SortedPoints<T, true>(request));
      request.k > 1 ? run(SortedPoints<T, false>(request)) : run(NearestPoint<T>(request));
    });
  });
}

template void walk(const Cloud<float>&, const Cloud<float>&, const Request<float>&, int);
template void walk(const Cloud<double>&, const Cloud<double>&, const Request<double>&, int);

}  // namespace pointops::cpu::POINTOPS_ISA
