// Channels-first features, in which a point is a column. Reading one number at a time is slow, so a band of
// channels is transposed into a short row per point, and the results are transposed back.
#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Up to Width of one cloud's channels, that cloud's slots, and room for the transposed points.
template <class T, int Width>
struct Band {
  const T* from;
  T* to;
  int64_t channels;
  const int64_t* idx;
  const T* weights;
  int64_t k;
  int64_t rows;
  T* points;

  POINTOPS_INLINE Vec<T> point(int64_t row) const {
    return Width == kLanes<T> ? load(points + row * Width) : PartVector{Width}.load(points + row * Width);
  }

  POINTOPS_INLINE void set_point(int64_t row, Vec<T> value) const {
    Width == kLanes<T> ? store(points + row * Width, value)
                       : PartVector{Width}.store(points + row * Width, value);
  }

  // Calls f(index, weight) for each neighbour of a query.
  template <class F>
  POINTOPS_INLINE void for_each_neighbor(int64_t query, F f) const {
    for (int64_t slot = query * k; slot < (query + 1) * k; ++slot) {
      if (present(idx[slot], rows)) f(idx[slot], weights ? weights[slot] : T(1));
    }
  }

  // Calls take(column, vector) for the columns of `from` in order. Lanes beyond the channels are zero.
  template <class F>
  POINTOPS_INLINE void read(int64_t columns, F take) const {
    for_each_vector<T>(columns, [&](int64_t first, auto part) POINTOPS_LAMBDA {
      Vec<T> tile[kLanes<T>] = {};
      unrolled<Width>([&](int c) POINTOPS_LAMBDA {
        if (c < channels) tile[c] = part.load(from + c * columns + first);
      });
      transpose(tile);
      unrolled<kLanes<T>>([&](int i) POINTOPS_LAMBDA {
        if (covers(part, i)) take(first + i, tile[i]);
      });
    });
  }

  // Fills each column of `to` with the vector make(column).
  template <class F>
  POINTOPS_INLINE void write(int64_t columns, F make) const {
    for_each_vector<T>(columns, [&](int64_t first, auto part) POINTOPS_LAMBDA {
      Vec<T> tile[kLanes<T>];
      unrolled<kLanes<T>>([&](int i)
                              POINTOPS_LAMBDA { tile[i] = covers(part, i) ? make(first + i) : Vec<T>{}; });
      transpose(tile);
      unrolled<Width>([&](int c) POINTOPS_LAMBDA {
        if (c < channels) part.store(to + c * columns + first, tile[c]);
      });
    });
  }

  static POINTOPS_INLINE bool covers(WholeVector, int) { return true; }
  static POINTOPS_INLINE bool covers(PartVector part, int lane) { return lane < part.size; }
};

// Calls f(band) for bands that cover the batch. One task owns a band, so sums never depend on the threads.
template <class T, int Width, class F>
void for_each_band(const Context& context, const ColumnsArgs& args, int64_t from_columns, int64_t to_columns,
                   F f) {
  const Slots& slots = args.slots;
  const int64_t bands = (args.channels + Width - 1) / Width, per_cloud = slots.queries * slots.k;
  const T* const weights = static_cast<const T*>(args.weights);
  expect_writes(args.to, slots.count * args.channels * to_columns * sizeof(T));
  const double cycles = 1 + (slots.rows + per_cloud) * cost::kGatherSlot(Width * sizeof(T));
  parallel_for(context.threads, slots.count * bands, cycles, [&](int64_t begin, int64_t end) {
    const Buffer<T> points(slots.rows * Width);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t b = task / bands, first = task % bands * Width, channel = b * args.channels + first;
      f(Band<T, Width>{static_cast<const T*>(args.from) + channel * from_columns,
                       static_cast<T*>(args.to) + channel * to_columns,
                       std::min<int64_t>(args.channels - first, Width), slots.idx + b * per_cloud,
                       weights ? weights + b * per_cloud : nullptr, slots.k, slots.rows, points.get()});
    }
  });
}

// For so few queries that most of the transposed points would go unread.
template <class T, int Width>
void blend_directly(const Band<T, Width> band, int64_t queries) {
  for (int64_t c = 0; c < band.channels; ++c) {
    const T* const from = band.from + c * band.rows;
    for (int64_t query = 0; query < queries; ++query) {
      T sum = 0;
      band.for_each_neighbor(query, [&](int64_t index, T weight) { sum += weight * from[index]; });
      band.to[c * queries + query] = sum;
    }
  }
}

// `combine(band, query)` gives a query's column from the transposed points.
template <class T, int Width, class F>
void blend_bands(const Context& context, const ColumnsArgs& args, F combine) {
  const int64_t rows = args.slots.rows, queries = args.slots.queries;
  for_each_band<T, Width>(context, args, rows, queries, [=](const Band<T, Width> band) {
    if (queries * band.k * band.channels < rows) return blend_directly(band, queries);
    band.read(rows, [&](int64_t row, Vec<T> column) POINTOPS_LAMBDA { band.set_point(row, column); });
    band.write(queries, [&](int64_t query) POINTOPS_LAMBDA { return combine(band, query); });
  });
}

// Copying is bound by the caches. With AVX-512, bands of 8 floats took a fifth less time than bands of 16.
constexpr int kMostCopiedChannels = 8;

template <class T>
void blend(const Context& context, const ColumnsArgs& args) {
  if (!args.weights && args.slots.k == 1) {
    constexpr int kWidth = std::min(kLanes<T>, kMostCopiedChannels);
    return blend_bands<T, kWidth>(context, args, [](const auto& band, int64_t query) POINTOPS_LAMBDA {
      return present(band.idx[query], band.rows) ? band.point(band.idx[query]) : Vec<T>{};
    });
  }
  blend_bands<T, kLanes<T>>(context, args, [](const auto& band, int64_t query) POINTOPS_LAMBDA {
    Vec<T> sum{};
    band.for_each_neighbor(
        query, [&](int64_t index, T weight) POINTOPS_LAMBDA { sum += weight * band.point(index); });
    return sum;
  });
}

template <class T>
void spread(const Context& context, const ColumnsArgs& args) {
  const int64_t rows = args.slots.rows, queries = args.slots.queries;
  for_each_band<T, kLanes<T>>(context, args, queries, rows, [=](const Band<T, kLanes<T>> band) {
    std::fill_n(band.points, rows * kLanes<T>, T(0));
    band.read(queries, [&](int64_t query, Vec<T> column) POINTOPS_LAMBDA {
      band.for_each_neighbor(query, [&](int64_t index, T weight) POINTOPS_LAMBDA {
        band.set_point(index, band.point(index) + weight * column);
      });
    });
    band.write(rows, [&](int64_t row) POINTOPS_LAMBDA { return band.point(row); });
  });
}

}  // namespace

void blend_columns(const Context& context, const ColumnsArgs& args) {
  (context.wide ? blend<double> : blend<float>)(context, args);
}

void spread_columns(const Context& context, const ColumnsArgs& args) {
  (context.wide ? spread<double> : spread<float>)(context, args);
}

}  // namespace pointops::cpu::POINTOPS_ISA
