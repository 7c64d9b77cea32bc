// Vectors of the width that this file is being compiled for. Arithmetic uses the compiler's vector
// extensions; intrinsics appear only here, for what those cannot say or would compile badly.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "common/views.h"
#include "cpu/platform.h"

#if defined(__AVX512F__)
#include <immintrin.h>
#define POINTOPS_X86(name) _mm512_##name
#define POINTOPS_VECTOR_BYTES 64
#elif defined(__AVX2__)
#include <immintrin.h>
#define POINTOPS_X86(name) _mm256_##name
#define POINTOPS_VECTOR_BYTES 32
#elif defined(__SSE2__)
#include <emmintrin.h>
#define POINTOPS_X86(name) _mm_##name
#define POINTOPS_VECTOR_BYTES 16
#else
#define POINTOPS_VECTOR_BYTES 16
#endif

#define POINTOPS_LAMBDA __attribute__((always_inline))

namespace pointops::cpu::POINTOPS_ISA {

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(POINTOPS_VECTOR_BYTES)));
};
template <class T>
using Vec = typename VectorOf<T>::type;
template <class V>
using Scalar = std::decay_t<decltype(V{}[0])>;
template <class T>
constexpr int kLanes = POINTOPS_VECTOR_BYTES / sizeof(T);
// The integer as wide as T, so that a vector of indices lines up with a vector of distances.
template <class T>
using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

using Mask = unsigned;  // one bit per lane

template <class T>
POINTOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}
template <class T>
POINTOPS_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}
template <class T>
POINTOPS_INLINE void store(T* to, Vec<T> v) {
  std::memcpy(to, &v, sizeof v);
}

// Calls f(0), ..., f(N - 1) with compile-time constants, so that arrays indexed by them stay in registers.
template <class F, int... I>
POINTOPS_INLINE void unrolled(F&& f, std::integer_sequence<int, I...>) {
  (f(std::integral_constant<int, I>()), ...);
}
template <int N, class F>
POINTOPS_INLINE void unrolled(F&& f) {
  unrolled(f, std::make_integer_sequence<int, N>());
}

template <class T>
POINTOPS_INLINE Vec<T> lane_numbers() {
  Vec<T> v{};
  unrolled<kLanes<T>>([&](int lane) POINTOPS_LAMBDA { v[lane] = lane; });
  return v;
}

// Both return b if either argument is NaN.
template <class V>
POINTOPS_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
POINTOPS_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
#ifdef POINTOPS_X86
POINTOPS_INLINE Vec<float> min(Vec<float> a, Vec<float> b) { return POINTOPS_X86(min_ps)(a, b); }
POINTOPS_INLINE Vec<float> max(Vec<float> a, Vec<float> b) { return POINTOPS_X86(max_ps)(a, b); }
POINTOPS_INLINE Vec<double> min(Vec<double> a, Vec<double> b) { return POINTOPS_X86(min_pd)(a, b); }
POINTOPS_INLINE Vec<double> max(Vec<double> a, Vec<double> b) { return POINTOPS_X86(max_pd)(a, b); }
#endif

POINTOPS_INLINE Vec<double> square_root(Vec<double> v) {
#ifdef POINTOPS_X86
  return POINTOPS_X86(sqrt_pd)(v);
#else
  return Vec<double>{__builtin_sqrt(v[0]), __builtin_sqrt(v[1])};
#endif
}

POINTOPS_INLINE Vec<float> square_root(Vec<float> v) {
#ifdef POINTOPS_X86
  return POINTOPS_X86(sqrt_ps)(v);
#else
  return Vec<float>{__builtin_sqrtf(v[0]), __builtin_sqrtf(v[1]), __builtin_sqrtf(v[2]),
                    __builtin_sqrtf(v[3])};
#endif
}

// Each lane holds two 16-bit integers, and gets the sum of their products. Only x86 does it in one
// instruction.
#ifdef POINTOPS_X86
constexpr bool kMultipliesPairs = true;
POINTOPS_INLINE Vec<int32_t> multiply_pairs(Vec<int32_t> a, Vec<int32_t> b) {
  using Bits = Vec<long long>;
  return (Vec<int32_t>)POINTOPS_X86(madd_epi16)((Bits)a, (Bits)b);
}
#else
constexpr bool kMultipliesPairs = false;
POINTOPS_INLINE Vec<int32_t> multiply_pairs(Vec<int32_t> a, Vec<int32_t> b) {
  return (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
}
#endif

// Most processors with AVX-512 also add those to a sum in the same instruction, which `Fused` asks for.
#ifdef __AVX512F__
inline bool fuses_pairs() { return processor_features().vnni; }
#else
constexpr bool fuses_pairs() { return false; }
#endif
template <bool Fused>
POINTOPS_INLINE Vec<int32_t> add_pair_products(Vec<int32_t> sum, Vec<int32_t> a, Vec<int32_t> b) {
#ifdef __AVX512F__
  if constexpr (Fused) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));  // the intrinsic would need a target of its own
    return sum;
  }
#endif
  return sum + multiply_pairs(a, b);
}

// Lane i of the result is lane Pick::lane(i) of a and b laid end to end.
template <class Pick, class V, int... I>
POINTOPS_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::lane(I)...);
#else
  return __builtin_shuffle(a, b, Vec<Int<Scalar<V>>>{Pick::lane(I)...});
#endif
}
template <class Pick, class V>
POINTOPS_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes<Scalar<V>>>());
}

template <int Distance>
struct Butterfly {
  static constexpr int lane(int i) { return i ^ Distance; }
};
// Combines all lanes, and leaves the result in every one.
template <int Distance = 1, class V, class F>
POINTOPS_INLINE V across(V v, F combine) {
  if constexpr (Distance == kLanes<Scalar<V>>) {
    return v;
  } else {
    return across<2 * Distance>(combine(v, shuffle<Butterfly<Distance>>(v, v)), combine);
  }
}
template <class V>
POINTOPS_INLINE V min_across(V v) {
  return across(v, [](V a, V b) POINTOPS_LAMBDA { return min(a, b); });
}
template <class V>
POINTOPS_INLINE V max_across(V v) {
  return across(v, [](V a, V b) POINTOPS_LAMBDA { return max(a, b); });
}
template <class V>
POINTOPS_INLINE Scalar<V> sum_across(V v) {
  return across(v, [](V a, V b) POINTOPS_LAMBDA { return a + b; })[0];
}

template <int Lanes, int From>
struct Interleave {
  static constexpr int lane(int i) { return From + i / 2 + i % 2 * Lanes; }
};
// Turns a square of vectors into the vectors of their lanes.
template <class V, int N>
POINTOPS_INLINE void transpose(V (&rows)[N]) {
  unrolled<__builtin_ctz(N)>([&](int) POINTOPS_LAMBDA {
    V next[N];
    unrolled<N / 2>([&](int i) POINTOPS_LAMBDA {
      next[2 * i] = shuffle<Interleave<N, 0>>(rows[i], rows[i + N / 2]);
      next[2 * i + 1] = shuffle<Interleave<N, N / 2>>(rows[i], rows[i + N / 2]);
    });
    unrolled<N>([&](int i) POINTOPS_LAMBDA { rows[i] = next[i]; });
  });
}

template <int Lanes, int Axis, bool Second>
struct EveryThird {
  static constexpr int lane(int i) {
    if (3 * i + Axis < 2 * Lanes) return Second ? i : 3 * i + Axis;
    return Second ? 3 * i + Axis - Lanes : 0;
  }
};
// Reads a vector's worth of (x, y, z) into a vector per axis.
template <class T>
POINTOPS_INLINE void load_triples(const T* from, Vec<T>* axes) {
  constexpr int N = kLanes<T>;
  unrolled<3>([&](auto axis) POINTOPS_LAMBDA {
    const Vec<T> most = shuffle<EveryThird<N, axis, false>>(load(from), load(from + N));
    axes[axis] = shuffle<EveryThird<N, axis, true>>(most, load(from + 2 * N));
  });
}

// The lanes in which a comparison holds.
template <class V>
POINTOPS_INLINE Mask lanes_where(V holds) {
  [[maybe_unused]] constexpr bool narrow = sizeof(Scalar<V>) == 4;
#if defined(__AVX512F__)
  return narrow ? _mm512_movepi32_mask((__m512i)holds) : _mm512_movepi64_mask((__m512i)holds);
#elif defined(POINTOPS_X86)
  return narrow ? POINTOPS_X86(movemask_ps)((Vec<float>)holds)
                : POINTOPS_X86(movemask_pd)((Vec<double>)holds);
#else
  return sum_across(holds & (1 << lane_numbers<Scalar<V>>()));
#endif
}
template <class V>
POINTOPS_INLINE Mask less(V a, V b) {
  return lanes_where(a < b);
}
template <class V>
POINTOPS_INLINE Mask less_equal(V a, V b) {
  return lanes_where(a <= b);
}
#ifdef __AVX512F__
POINTOPS_INLINE Mask less(Vec<float> a, Vec<float> b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
POINTOPS_INLINE Mask less_equal(Vec<float> a, Vec<float> b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
POINTOPS_INLINE Mask less(Vec<int32_t> a, Vec<int32_t> b) {
  return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
}
#endif

POINTOPS_INLINE int count_lanes(Mask mask) {
  if constexpr (POINTOPS_VECTOR_BYTES == 16) return 0x4332322132212110ull >> (4 * mask) & 7;  // no POPCNT
  return __builtin_popcount(mask);
}
POINTOPS_INLINE int first_lane(Mask mask) { return __builtin_ctz(mask); }
template <class T>
constexpr Mask kAllLanes = (1u << kLanes<T>)-1;

#if POINTOPS_VECTOR_BYTES == 32
struct CompressTable {
  uint8_t lanes[256][8] = {};
  constexpr CompressTable() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int lane = 0, n = 0; lane < 8; ++lane) {
        if (mask >> lane & 1) lanes[mask][n++] = lane;
      }
    }
  }
};
inline constexpr CompressTable kCompressTable;
#endif

// Writes the chosen lanes in order, and may write a whole vector's worth. Returns the end of the chosen ones.
template <class T>
POINTOPS_INLINE T* compress(T* to, Vec<T> v, Mask chosen) {
#if POINTOPS_VECTOR_BYTES == 64
  // Merging into v, rather than zeroing, avoids a false dependency on some AMD processors.
  const __m512i bits = (__m512i)v;
  store(to, (Vec<T>)(sizeof(T) == 4 ? _mm512_mask_compress_epi32(bits, chosen, bits)
                                    : _mm512_mask_compress_epi64(bits, chosen, bits)));
  return to + count_lanes(chosen);
#elif POINTOPS_VECTOR_BYTES == 32
  if constexpr (sizeof(T) == 4) {
    const __m128i lanes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(kCompressTable.lanes[chosen]));
    store(to, (Vec<T>)_mm256_permutevar8x32_epi32((__m256i)v, _mm256_cvtepu8_epi32(lanes)));
    return to + count_lanes(chosen);
  }
#endif
  unrolled<kLanes<T>>([&](int lane) POINTOPS_LAMBDA {
    *to = v[lane];
    to += chosen >> lane & 1;
  });
  return to;
}

// The part of a row that one vector covers: all of its lanes, or at the row's end only the first few.
struct WholeVector {
  template <class T>
  POINTOPS_INLINE Vec<T> load(const T* from) const {
    return POINTOPS_ISA::load(from);
  }
  template <class T>
  POINTOPS_INLINE void store(T* to, Vec<T> v) const {
    POINTOPS_ISA::store(to, v);
  }
};
struct PartVector {
  int size;
  template <class T>
  POINTOPS_INLINE Vec<T> load(const T* from) const {  // the other lanes are zero
#if POINTOPS_VECTOR_BYTES == 64
    return (Vec<T>)_mm512_maskz_loadu_epi32((1u << size * sizeof(T) / 4) - 1, from);
#elif POINTOPS_VECTOR_BYTES == 32
    const auto used = lane_numbers<Int<T>>() < Int<T>(size);
    return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(from), (__m256i)used);
#else
    Vec<T> v{};
    unrolled<kLanes<T> - 1>([&](int lane) POINTOPS_LAMBDA { v[lane] = lane < size ? from[lane] : T(0); });
    return v;
#endif
  }
  template <class T>
  POINTOPS_INLINE void store(T* to, Vec<T> v) const {
#if POINTOPS_VECTOR_BYTES == 64
    _mm512_mask_storeu_epi32(to, (1u << size * sizeof(T) / 4) - 1, (__m512i)v);
#else
    unrolled<kLanes<T> - 1>([&](int lane) POINTOPS_LAMBDA {
      if (lane < size) to[lane] = v[lane];
    });
#endif
  }
};

// Stores the first `size` lanes of an integer vector as 64-bit integers.
template <class I>
POINTOPS_INLINE void store_wide(int64_t* to, I v, int size) {
  constexpr int kHalf = kLanes<int64_t>;
  const auto put = [&](int first, Vec<int64_t> wide) POINTOPS_LAMBDA {
    size >= first + kHalf ? store(to + first, wide) : PartVector{size - first}.store(to + first, wide);
  };
  if constexpr (sizeof(Scalar<I>) == 8) {
    put(0, v);
  } else {
    put(0, (Vec<int64_t>)shuffle<Interleave<2 * kHalf, 0>>(v, v >> 31));
    if (size > kHalf) put(kHalf, (Vec<int64_t>)shuffle<Interleave<2 * kHalf, kHalf>>(v, v >> 31));
  }
}

// Calls f(offset, part) for the vectors that cover a row of `size` elements.
template <class T, class F>
POINTOPS_INLINE void for_each_vector(int64_t size, F f) {
  int64_t offset = 0;
  for (; offset + kLanes<T> <= size; offset += kLanes<T>) f(offset, WholeVector{});
  if (offset < size) f(offset, PartVector{int(size - offset)});
}

}  // namespace pointops::cpu::POINTOPS_ISA
