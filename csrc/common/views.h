// Views of the caller's arrays, shared by the CPU and CUDA kernels. All arrays are contiguous.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define POINTOPS_INLINE __host__ __device__ __forceinline__
#else
#define POINTOPS_INLINE inline __attribute__((always_inline))
#endif

namespace pointops {

// Kernels keep positions within one cloud in 32 bits. Offsets into a batch are 64-bit.
constexpr int64_t kMaxCloudSize = 2'000'000'000;

// A batch of clouds as rows plus a (start, length) per cloud. It is packed if `ptr` is set, else padded.
struct Clouds {
  const void* data;
  const int64_t* lengths;  // (count), or null when every padded cloud is full
  const int64_t* ptr;      // (count + 1), or null
  int64_t count;
  int64_t rows;  // per cloud when padded, in all when packed
  int64_t dim;
  const char* prefix;  // what the caller puts before "lengths" and "ptr"; host memory, for messages

  POINTOPS_INLINE int64_t start(int64_t b) const { return ptr ? ptr[b] : b * rows; }
  // The rows that cloud b owns, padding included.
  POINTOPS_INLINE int64_t capacity(int64_t b) const { return ptr ? ptr[b + 1] - ptr[b] : rows; }
  POINTOPS_INLINE int64_t length(int64_t b) const { return lengths ? lengths[b] : capacity(b); }
  // What turns a position in cloud b into the index that the caller sees.
  POINTOPS_INLINE int64_t index_base(int64_t b) const { return ptr ? ptr[b] : 0; }
  POINTOPS_INLINE int64_t total_rows() const { return ptr ? rows : count * rows; }
  template <class T>
  POINTOPS_INLINE const T* cloud(int64_t b) const {
    return static_cast<const T*>(data) + start(b) * dim;
  }
  // Whether `lengths` and `ptr` are sound for cloud b. Nothing above may be trusted until they are.
  POINTOPS_INLINE bool valid(int64_t b) const {
    if (lengths) return lengths[b] >= 0 && lengths[b] <= rows;
    if (!ptr) return true;
    return ptr[b] >= 0 && ptr[b] <= ptr[b + 1] && ptr[b + 1] <= rows && (b > 0 || ptr[b] == 0) &&
           (b + 1 < count || ptr[b + 1] == rows);
  }
};

// Which source clouds each query cloud looks at. Pair p = q * taps + tap joins query cloud q to source(p).
// Without `frames` there is one tap, and cloud q looks at cloud q. With it, the sources are the frames of
// videos and the queries are the anchors of their output frames.
struct Pairing {
  const int64_t* frames;  // (frames_out, taps): the frame that a tap reads, or -1 for none
  int64_t frames_in;
  int64_t frames_out;
  int64_t taps;

  POINTOPS_INLINE int64_t frame(int64_t pair) const { return frames[pair % (frames_out * taps)]; }
  POINTOPS_INLINE bool valid(int64_t pair) const {
    return !frames || (frame(pair) >= -1 && frame(pair) < frames_in);
  }
  POINTOPS_INLINE int64_t source(int64_t pair) const {
    if (!frames) return pair;
    return frame(pair) < 0 ? -1 : pair / (frames_out * taps) * frames_in + frame(pair);
  }
  POINTOPS_INLINE int64_t time_offset(int64_t pair) const { return pair % taps - taps / 2; }
};

// Neighbour lists (count, taps, queries, k) that index into `sources` clouds of `rows` rows each.
// A packed batch is one cloud here, since its indices are global. Every slot of a pair without a source
// is missing, whatever it holds.
struct Slots {
  const int64_t* idx;
  int64_t count;
  int64_t queries;
  int64_t k;
  int64_t sources;
  int64_t rows;
  Pairing pairing;

  POINTOPS_INLINE int64_t pairs() const { return count * pairing.taps; }
  POINTOPS_INLINE int64_t size() const { return pairs() * queries * k; }
  POINTOPS_INLINE bool valid(int64_t index) const { return index >= -1 && index < rows; }
};

}  // namespace pointops
