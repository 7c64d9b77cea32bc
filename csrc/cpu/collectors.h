// Collectors keep the best points seen so far for a packet of queries, one query per lane.
//
// A search calls reset(), then offer() for each point of a block followed by end_block(), and finally
// write(). Indices ascend within a block. wants() says which lanes could gain from points that are at least
// `dist2` away and have indices of at least `lowest`. No lane wants a point beyond its bound().
// A NaN distance is never collected.
#pragma once

#include "cpu/search.h"
#include "cpu/sorting.h"

namespace pointops::cpu::POINTOPS_ISA {

// The lanes in which (dist2, index) comes before (bound, bound_index): nearer, or as near with a lower index.
template <class V, class I>
POINTOPS_INLINE Mask precedes(V dist2, I index, V bound, I bound_index) {
  return less(dist2, bound) | (less_equal(dist2, bound) & less(index, bound_index));
}

// The nearest point alone.
template <class T>
class Nearest {
  using V = Vec<T>;
  using I = Vec<Int<T>>;

 public:
  static constexpr bool kByIndex = false;

  explicit Nearest(const Request<T>& request) : request_(request) {}

  POINTOPS_INLINE void reset() {
    best_ = block_best_ = splat(request_.radius2);
    index_ = block_index_ = splat<Int<T>>(-1);
  }
  POINTOPS_INLINE V bound() const { return best_; }
  POINTOPS_INLINE Mask wants(V dist2, Int<T> lowest) const {
    return precedes(dist2, splat(lowest), best_, index_);
  }
  POINTOPS_INLINE void offer(V dist2, Int<T> index) {
    block_index_ = dist2 < block_best_ ? splat(index) : block_index_;
    block_best_ = min(dist2, block_best_);
  }
  POINTOPS_INLINE void end_block() {
    const I tied = block_best_ == best_ ? min(block_index_, index_) : index_;
    index_ = block_best_ < best_ ? block_index_ : tied;
    best_ = min(block_best_, best_);
    block_best_ = splat(request_.radius2);  // a stale block_index_ can now only tie with -1, and lose
  }
  POINTOPS_INLINE void write(const Int<T>* rows, int count, bool consecutive) const {
    const I index = index_ < 0 ? index_ : index_ + Int<T>(request_.base);
    const V dist2 = index_ < 0 ? splat(kInfinity<T>) : best_;
    if (consecutive && count == kLanes<T>) {
      store_wide(request_.idx + rows[0], index, count);
      if (request_.dist2) store(request_.dist2 + rows[0], dist2);
      return;
    }
    for (int lane = 0; lane < count; ++lane) {
      request_.idx[rows[lane]] = index[lane];
      if (request_.dist2) request_.dist2[rows[lane]] = dist2[lane];
    }
  }

 private:
  const Request<T>& request_;
  V best_{}, block_best_{};
  I index_{}, block_index_{};
};

// The k nearest points, or the k first by index. Points that any lane might want are queued, and a full queue
// is sorted and merged into every lane's list.
template <class T, bool ByIndex>
class TopK {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  using K = Key<T>;
  static_assert(kMaxCloudSize < K::kMaxMajor && kBlock <= kRun);

 public:
  static constexpr bool kByIndex = ByIndex;

  // Lists need be no longer than the number of `points`.
  TopK(const Request<T>& request, int64_t points) : request_(request), kept_(std::min(request.k, points)) {
    while (list_size_ < kept_) list_size_ *= 2;
    batch_ = std::max<int64_t>(kRun, list_size_ / 4);
    keys_ = Buffer<K>(K::kParts * list_size_ + batch_);
    queue_dist2_ = Buffer<V>(batch_ + kBlock);
    queue_index_ = Buffer<Int<T>>(batch_ + kBlock);
  }

  POINTOPS_INLINE void reset() {
    queued_ = merged_ = 0;
    bound_ = splat(request_.radius2);
    bound_index_ = splat<Int<T>>(ByIndex ? K::kMaxMajor : 0);
  }
  POINTOPS_INLINE V bound() const { return bound_; }
  POINTOPS_INLINE Mask wants(V dist2, Int<T> lowest) const {
    if (ByIndex) return less(dist2, bound_) & less(splat(lowest), bound_index_);
    return precedes(dist2, splat(lowest), bound_, bound_index_);
  }
  POINTOPS_INLINE void offer(V dist2, Int<T> index) {
    queue_dist2_[queued_] = dist2;
    queue_index_[queued_] = index;
    queued_ += (ByIndex ? wants(dist2, index) : less_equal(dist2, bound_)) != 0;
  }
  POINTOPS_INLINE void end_block() {
    if (queued_ >= batch_) merge();
  }

  // Each lane's distance in a slot, leaving aside the points that are still queued.
  POINTOPS_INLINE V dist2_in(int64_t slot) const {
    V dist2 = splat(request_.radius2);
    I index;
    if (merged_) read(slot, dist2, index);
    return dist2;
  }

  // In place of offer(): a batch of points that differ from lane to lane.
  int64_t batch() const { return batch_; }
  POINTOPS_INLINE void take(const V* dist2, const I* index) { merge(dist2, index); }

  void write(const Int<T>* rows, int count, bool /* consecutive */) {
    if (queued_ > 0 || merged_ == 0) merge();
    const int64_t k = request_.k;
    I spare_index = splat<Int<T>>(-1);
    V spare_dist2 = splat(kInfinity<T>);
    for (int64_t first = 0; first < k; first += kLanes<T>) {
      I index[kLanes<T>];
      V dist2[kLanes<T>];
      const int slots = std::min<int64_t>(kLanes<T>, k - first);
      for (int j = 0; j < kLanes<T>; ++j) {
        index[j] = spare_index, dist2[j] = spare_dist2;
        if (first + j >= kept_) continue;
        I its_index;
        V its_dist2;
        read(first + j, its_dist2, its_index);
        const auto real = ByIndex ? its_index < K::kMaxMajor : its_dist2 < request_.radius2;
        index[j] = real ? its_index + (real & Int<T>(request_.base)) : spare_index;
        dist2[j] = real ? its_dist2 : spare_dist2;
        if (first + j == 0 && request_.pad_first) spare_index = index[0], spare_dist2 = dist2[0];
      }
      transpose(index);
      for (int lane = 0; lane < count; ++lane)
        store_wide(request_.idx + rows[lane] * k + first, index[lane], slots);
      if (!request_.dist2) continue;
      transpose(dist2);
      for (int lane = 0; lane < count; ++lane) {
        T* const to = request_.dist2 + rows[lane] * k + first;
        slots == kLanes<T> ? store(to, dist2[lane]) : PartVector{slots}.store(to, dist2[lane]);
      }
    }
  }

 private:
  // Whatever is out of reach gets a key that follows every real one.
  static POINTOPS_INLINE K key(V dist2, I index, V radius2, int part) {
    if (ByIndex) return K::pack(dist2 < radius2 ? index : splat<Int<T>>(K::kMaxMajor), (I)dist2, part);
    return K::pack((I)min(dist2, radius2), index, part);
  }
  POINTOPS_INLINE void read(int64_t slot, V& dist2, I& index) const {
    I bits;
    K::unpack(&keys_[slot], list_size_, ByIndex ? index : bits, ByIndex ? bits : index);
    dist2 = (V)bits;
  }

  // Moves a batch from the queue's end into the lists.
  POINTOPS_INLINE void merge() {
    for (; queued_ < batch_; ++queued_)
      queue_dist2_[queued_] = splat(request_.radius2), queue_index_[queued_] = 0;
    queued_ -= batch_;
    merge(&queue_dist2_[queued_], &queue_index_[queued_]);
  }

  // For a list of at most Size keys, whose batch is one run.
  template <int Size, class Entering>
  POINTOPS_INLINE void merge_in_registers(K* list, Entering entering) const {
    for (int first = 0; first < kRun; first += Size) {
      K run[Size];
      unrolled<Size>([&](int i) POINTOPS_LAMBDA { run[i] = entering(first + i); });
      sort_run<Size>(run);
      if (merged_ || first) {
        unrolled<Size>([&](int i) POINTOPS_LAMBDA {
          K kept = list[Size - 1 - i];
          K::order(run[i], kept);
        });
        sort_bitonic_run<Size>(run);
      }
      unrolled<Size>([&](int i) POINTOPS_LAMBDA { list[i] = run[i]; });
    }
  }

  // An Index is one for all lanes, or a vector.
  template <class Index>
  __attribute__((noinline)) void merge(const V* dist2, const Index* index) {
    const V radius2 = splat(request_.radius2);
    unrolled<K::kParts>([&](int part) POINTOPS_LAMBDA {
      K* const list = &keys_[part * list_size_];
      const auto entering = [&](int64_t i)
                                POINTOPS_LAMBDA { return key(dist2[i], index[i] - I{}, radius2, part); };
      if (kept_ <= kRun / 4) return merge_in_registers<kRun / 4>(list, entering);
      if (kept_ <= kRun) return merge_in_registers<kRun>(list, entering);
      K* const batch = merged_ ? &keys_[K::kParts * list_size_] : list;
      for (int64_t first = 0; first < batch_; first += kRun) {
        K run[kRun];
        unrolled<kRun>([&](int i) POINTOPS_LAMBDA { run[i] = entering(first + i); });
        sort_run(run);
        unrolled<kRun>([&](int i) POINTOPS_LAMBDA { batch[first + i] = run[i]; });
      }
      merge_runs(batch, batch_);
      if (merged_) {
        keep_smallest(list + list_size_, batch, batch_);
        sort_bitonic(list, list_size_);
      } else {
        std::fill(list + batch_, list + list_size_, key(radius2, I{}, radius2, part));
      }
    });
    ++merged_;
    V last_dist2;
    I last_index;
    read(kept_ - 1, last_dist2, last_index);
    if (ByIndex) {
      bound_index_ = last_index;
    } else {
      bound_ = last_dist2, bound_index_ = last_dist2 < radius2 ? last_index : I{};
    }
  }

  const Request<T>& request_;
  int64_t kept_, list_size_ = kRun, batch_, queued_, merged_;
  V bound_;
  I bound_index_;
  Buffer<K> keys_;  // each part's sorted list, then room for a batch
  Buffer<V> queue_dist2_;
  Buffer<Int<T>> queue_index_;
};

}  // namespace pointops::cpu::POINTOPS_ISA
