// The two ways to share neighbour lists among threads: by the lists read, or by the rows added to.
#pragma once

#include <vector>

#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace pointops::cpu::POINTOPS_ISA {

// One query's neighbours in one source cloud.
struct List {
  int64_t pair;
  int64_t tap;
  int64_t source;  // negative if there is none
  int64_t center;  // the query's row in arrays of shape (count, queries)
  int64_t slot;    // the first of its k slots
};

template <class F>
POINTOPS_INLINE void for_each_list_of_pair(const Slots& slots, int64_t pair, int64_t begin, int64_t end,
                                           F& f) {
  const int64_t k = slots.k;
  List list{pair, pair % slots.pairing.taps, slots.pairing.source(pair),
            pair / slots.pairing.taps * slots.queries + begin, (pair * slots.queries + begin) * k};
  for (int64_t query = begin; query < end; ++query, ++list.center, list.slot += k) f(list);
}

// Calls make_body() once per task, and body(list) for each of the task's lists.
template <class F>
void for_each_list(const Context& context, const Slots& slots, double cycles_per_slot, F make_body) {
  const int64_t queries = slots.queries;
  const double cycles = 1 + slots.k * cycles_per_slot;
  parallel_for(context.threads, slots.pairs() * queries, cycles, [&](int64_t begin, int64_t end) {
    auto body = make_body();
    for (int64_t pair = begin / queries; pair * queries < end; ++pair) {
      const int64_t first = pair * queries;
      for_each_list_of_pair(slots, pair, std::max(begin - first, int64_t(0)), std::min(end - first, queries),
                            body);
    }
  });
}

// The pairs that read each source, in order.
class Readers {
 public:
  explicit Readers(const Slots& slots) : slots_(slots) {
    const Pairing& pairing = slots.pairing;
    if (!pairing.frames || slots.sources == 0) return;
    first_.assign(pairing.frames_in, -1);
    next_.resize(pairing.frames_out * pairing.taps);
    for (int64_t pair = next_.size(); pair-- > 0;) {
      if (pairing.frames[pair] >= 0) next_[pair] = std::exchange(first_[pairing.frames[pair]], pair);
    }
  }

  template <class F>
  POINTOPS_INLINE void for_each_list(int64_t source, F f) const {
    if (slots_.pairs() == 0) return;
    const bool timed = slots_.pairing.frames;
    const int64_t base = timed ? source / first_.size() * next_.size() : 0;
    for (int64_t pair = timed ? first_[source % first_.size()] : source; pair >= 0;
         pair = timed ? next_[pair] : -1) {
      for_each_list_of_pair(slots_, base + pair, 0, slots_.queries, f);
    }
  }

 private:
  const Slots& slots_;
  std::vector<int64_t> first_, next_;  // a linked list of one video's pairs for each of its frames
};

// The rows [begin, end) of a source cloud. One task owns them and adds to them in the order of the slots, so
// sums never depend on the number of threads.
struct Share {
  int64_t source;
  int64_t begin;
  int64_t end;

  POINTOPS_INLINE bool owns(int64_t index) const { return uint64_t(index - begin) < uint64_t(end - begin); }

  // Zeroes these rows in an array of shape (sources, rows, width), and returns the source's first row.
  template <class T>
  T* clear(void* array, int64_t rows, int64_t width) const {
    if (!array) return nullptr;
    T* const cloud = static_cast<T*>(array) + source * rows * width;
    std::fill(cloud + begin * width, cloud + end * width, T(0));
    return cloud;
  }
};

// Calls f(share) for shares that cover every source. Each task reads all the slots of its source, so a source
// is divided only when there are few and a slot's `width` makes up for that.
template <class F>
void for_each_share(const Context& context, const Slots& slots, int64_t width, F f) {
  if (slots.sources == 0) return;
  const int64_t parts =
      width < cost::kLeastSharedWidth ? 1 : (context.threads + slots.sources - 1) / slots.sources;
  const double cycles =
      1 + (slots.size() + slots.sources * slots.rows) * cost::kScatterSlot(width) / slots.sources / parts;
  parallel_for(context.threads, slots.sources * parts, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task % parts;
      f(Share{task / parts, slots.rows * part / parts, slots.rows * (part + 1) / parts});
    }
  });
}

// to += scale * from
template <class T, class Size>
POINTOPS_INLINE void add_row(T* __restrict to, const T* __restrict from, Size size, T scale = 1) {
  if (size <= 4) {  // a masked store would stall the next load from a neighbouring row
    for (int64_t c = 0; c < size; ++c) to[c] += scale * from[c];
    return;
  }
  for_each_vector<T>(size, [&](int64_t c, auto part) POINTOPS_LAMBDA {
    part.store(to + c, part.load(to + c) + scale * part.load(from + c));
  });
}

// Sums the vectors f(offset, part) over a row, in an order that is the same for every vector width.
template <class T, class F>
POINTOPS_INLINE T sum_row(int64_t size, F f) {
  constexpr int kSums = 64 / POINTOPS_VECTOR_BYTES;
  Vec<T> sums[kSums] = {};
  for_each_vector<T>(
      size, [&](int64_t c, auto part) POINTOPS_LAMBDA { sums[c / kLanes<T> % kSums] += f(c, part); });
  T totals[4] = {};
  for (int i = 0; i < kSums; ++i) totals[i] = sum_across(sums[i]);
  return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

// Like memcpy, but inline, since rows are short.
template <class Size>
POINTOPS_INLINE void copy_row(void* to, const void* from, Size bytes) {
  const auto in_pieces = [&](auto piece) POINTOPS_LAMBDA {  // the last piece overlaps the one before
    const auto copy = [&](int64_t at) POINTOPS_LAMBDA {
      char* const target = static_cast<char*>(to) + at;
      const char* const source = static_cast<const char*>(from) + at;
      // Compilers break a plain memcpy of this size into 16-byte moves.
      if constexpr (decltype(piece)::value == POINTOPS_VECTOR_BYTES) return store(target, load(source));
      std::memcpy(target, source, piece);
    };
    for (int64_t at = 0; at + piece < bytes; at += piece) copy(at);
    copy(bytes - piece);
  };
  if constexpr (!std::is_integral_v<Size>) {
    std::memcpy(to, from, bytes);
  } else if (bytes >= POINTOPS_VECTOR_BYTES) {
    in_pieces(std::integral_constant<int, POINTOPS_VECTOR_BYTES>());
  } else if (bytes >= 16) {
    in_pieces(std::integral_constant<int, 16>());
  } else if (bytes >= 4) {
    in_pieces(std::integral_constant<int, 4>());
  } else if (bytes > 0) {
    in_pieces(std::integral_constant<int, 1>());
  }
}

}  // namespace pointops::cpu::POINTOPS_ISA
