// Collectors of every point in a ball. Each serves both a packet (collectors.h) and a walk (walk.h).
#pragma once

#include <atomic>

#include "cpu/index_order.h"
#include "cpu/walk.h"

namespace pointops::cpu::POINTOPS_ISA {

// A ball never shrinks, so the order of visits does not matter.
template <class T>
struct InBall {
  static constexpr bool kByIndex = false;
  Vec<T> radius2;

  POINTOPS_INLINE Vec<T> bound() const { return radius2; }
  POINTOPS_INLINE Mask wants(Vec<T> dist2, Int<T>) const { return less(dist2, radius2); }
  POINTOPS_INLINE Vec<Int<T>> wants(Vec<T> dist2, Vec<Int<T>>) const { return dist2 < radius2; }
};

template <class T>
class Counter : public InBall<T> {
 public:
  Counter(T radius2, int64_t* counts, std::atomic<int64_t>& room)
      : InBall<T>{splat(radius2)}, counts_(counts), room_(room) {}
  Counter(const Counter&) = delete;
  ~Counter() { room_ -= unreported_; }

  bool gives_up() const { return room_.load(std::memory_order_relaxed) < unreported_; }
  POINTOPS_INLINE void reset() { found_ = Vec<Int<T>>{}; }
  POINTOPS_INLINE void offer(Vec<T> dist2, Int<T>) { found_ -= dist2 < this->radius2; }
  POINTOPS_INLINE void end_block() {}
  POINTOPS_INLINE void write(const Int<T>* rows, int count) {
    for (int lane = 0; lane < count; ++lane) unreported_ += counts_[rows[lane]] = found_[lane];
  }

  POINTOPS_INLINE void offer(const Distances<T>& dist2, const Int<T>*) {
    for (const Vec<T> part : dist2) offer(part, 0);
  }
  POINTOPS_INLINE void write(int64_t row) { unreported_ += counts_[row] = sum_across(found_); }

 private:
  int64_t* counts_;
  std::atomic<int64_t>& room_;  // for further pairs
  int64_t unreported_ = 0;
  Vec<Int<T>> found_{};
};

// A packet queues the points that are in any lane's ball. Close queries share most, so one sort serves them
// all.
template <class T>
class Lister : public InBall<T> {
  using V = Vec<T>;
  using I = Vec<Int<T>>;
  static constexpr int L = kLanes<T>;

 public:
  // For cloud b, and `width` queries at a time: a packet's or one.
  Lister(const RadiusQueryArgs& args, int64_t b, int width)
      : InBall<T>{splat(T(args.balls.radius2))},
        ptr_(args.ptr + args.balls.query.start(b)),
        idx_(args.idx),
        dist2_(static_cast<T*>(args.dist2)),
        base_(args.balls.points.index_base(b)),
        width_(width),
        order_(args.balls.points.length(b)) {
    grow();
  }

  bool gives_up() const { return false; }
  POINTOPS_INLINE void reset() { queued_ = 0; }
  POINTOPS_INLINE void offer(V dist2, Int<T> index) {
    store(&queue_dist2_[queued_ * L], dist2);
    queue_index_[queued_] = index;
    queued_ += this->wants(dist2, index) != 0;
  }
  POINTOPS_INLINE void end_block() {
    if (queued_ + kBlock > room_) grow();
  }

  void write(const Int<T>* rows, int count) {
    const Int<T>* const order = order_.of(queue_index_.get(), queued_);
    int64_t next[L], end[L];
    for (int lane = 0; lane < count; ++lane) next[lane] = ptr_[rows[lane]], end[lane] = ptr_[rows[lane] + 1];
    for (int64_t first = 0; first < queued_; first += L) {
      V dist2[L];
      Int<T> index[L];
      for (int j = 0; j < L; ++j) {
        const int64_t from = order[std::min(first + j, queued_ - 1)];
        dist2[j] = first + j < queued_ ? load(&queue_dist2_[from * L]) : this->radius2;
        index[j] = queue_index_[from];
      }
      transpose(dist2);
      const I indices = load(index) + base_;
      for (int lane = 0; lane < count; ++lane)
        next[lane] += append(next[lane], end[lane], dist2[lane], indices);
    }
  }

  POINTOPS_INLINE void offer(const Distances<T>& dist2, const Int<T>* index) {
    for (int j = 0; j < kBlock / L; ++j) {
      const Mask hits = less(dist2[j], this->radius2);
      compress(&queue_dist2_[queued_], dist2[j], hits);
      compress(&queue_index_[queued_], load(index + j * L), hits);
      queued_ += count_lanes(hits);
    }
    end_block();
  }
  void write(int64_t row) {
    const Int<T>* const order = order_.of(queue_index_.get(), queued_);
    const int64_t first = ptr_[row], count = std::min(queued_, ptr_[row + 1] - first);
    for (int64_t i = 0; i < count; ++i) {
      idx_[first + i] = int64_t{base_} + queue_index_[order[i]];
      dist2_[first + i] = queue_dist2_[order[i]];
    }
  }

 private:
  // Writes the hits at `next`, and nothing from `end` on. Returns their number.
  POINTOPS_INLINE int append(int64_t next, int64_t end, V dist2, I index) const {
    const Mask hits = less(dist2, this->radius2);
    if (!hits || next >= end) return 0;
    T near[L] = {};
    Int<T> near_index[L] = {};
    compress(near, dist2, hits);
    compress(near_index, index, hits);
    const int room = std::min<int64_t>(end - next, L);
    store_wide(idx_ + next, load(near_index), room);
    room == L ? store(dist2_ + next, load(near)) : PartVector{room}.store(dist2_ + next, load(near));
    return count_lanes(hits);
  }

  __attribute__((noinline)) void grow() {
    room_ = 2 * room_ + 16 * kBlock;
    Buffer<T> dist2(room_ * width_);
    Buffer<Int<T>> index(room_);
    std::copy_n(queue_dist2_.get(), queued_ * width_, dist2.get());
    std::copy_n(queue_index_.get(), queued_, index.get());
    queue_dist2_ = std::move(dist2), queue_index_ = std::move(index);
  }

  const int64_t* ptr_;
  int64_t* idx_;
  T* dist2_;
  Int<T> base_;
  int width_;
  IndexOrder<Int<T>> order_;
  int64_t queued_ = 0, room_ = 0;
  Buffer<T> queue_dist2_;
  Buffer<Int<T>> queue_index_;
};

}  // namespace pointops::cpu::POINTOPS_ISA
