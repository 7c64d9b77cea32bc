// Channels-first features, in which a point is a column. Reading one number at a time is slow, so a band of
// channels is transposed into a vector per point, and the results are transposed back.
#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

// Up to a vector's worth of one cloud's channels, and that cloud's slots.
template <class T>
struct Band {
  const T* from;
  T* to;
  int64_t channels;
  const int64_t* idx;
  const T* weights;
  int64_t k;
  int64_t rows;

  // Calls f(index, weight) for each neighbour of a query.
  template <class F>
  POINTOPS_INLINE void for_each_neighbor(int64_t query, F f) const {
    for (int64_t slot = query * k; slot < (query + 1) * k; ++slot) {
      if (present(idx[slot], rows)) f(idx[slot], weights ? weights[slot] : T(1));
    }
  }
};

// Calls take(column, vector) for the band's columns in order. Lanes beyond its channels are zero.
template <class T, class F>
POINTOPS_INLINE void read_columns(const Band<T>& band, int64_t columns, F take) {
  for_each_vector<T>(columns, [&](int64_t first, auto part) POINTOPS_LAMBDA {
    Vec<T> tile[kLanes<T>];
    unrolled<kLanes<T>>([&](int c) POINTOPS_LAMBDA {
      tile[c] = c < band.channels ? part.load(band.from + c * columns + first) : Vec<T>{};
    });
    transpose(tile);
    unrolled<kLanes<T>>([&](int i) POINTOPS_LAMBDA {
      if (std::is_same_v<decltype(part), WholeVector> || first + i < columns) take(first + i, tile[i]);
    });
  });
}

// Fills each of the band's columns with the vector make(column).
template <class T, class F>
POINTOPS_INLINE void write_columns(const Band<T>& band, int64_t columns, F make) {
  for_each_vector<T>(columns, [&](int64_t first, auto part) POINTOPS_LAMBDA {
    Vec<T> tile[kLanes<T>];
    unrolled<kLanes<T>>([&](int i) POINTOPS_LAMBDA {
      const bool exists = std::is_same_v<decltype(part), WholeVector> || first + i < columns;
      tile[i] = exists ? make(first + i) : Vec<T>{};
    });
    transpose(tile);
    unrolled<kLanes<T>>([&](int c) POINTOPS_LAMBDA {
      if (c < band.channels) part.store(band.to + c * columns + first, tile[c]);
    });
  });
}

// Calls f(band, room for a vector per point). One task owns a band, so sums never depend on the threads.
template <class T, class F>
void for_each_band(const Context& context, const ColumnsArgs& args, int64_t from_columns, int64_t to_columns,
                   F f) {
  const Slots& slots = args.slots;
  const int64_t bands = (args.channels + kLanes<T> - 1) / kLanes<T>, per_cloud = slots.queries * slots.k;
  const T* const weights = static_cast<const T*>(args.weights);
  expect_writes(args.to, slots.count * args.channels * to_columns * sizeof(T));
  const double cycles = 1 + (slots.rows + per_cloud) * cost::kGatherSlot(sizeof(Vec<T>));
  parallel_for(context.threads, slots.count * bands, cycles, [&](int64_t begin, int64_t end) {
    const Buffer<Vec<T>> points(slots.rows);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t b = task / bands, first = task % bands * kLanes<T>, channel = b * args.channels + first;
      f(Band<T>{static_cast<const T*>(args.from) + channel * from_columns,
                static_cast<T*>(args.to) + channel * to_columns,
                std::min<int64_t>(args.channels - first, kLanes<T>), slots.idx + b * per_cloud,
                weights ? weights + b * per_cloud : nullptr, slots.k, slots.rows},
        points.get());
    }
  });
}

// For so few queries that most of the transposed points would go unread.
template <class T>
void blend_directly(const Band<T> band, int64_t queries) {
  for (int64_t c = 0; c < band.channels; ++c) {
    const T* const from = band.from + c * band.rows;
    for (int64_t query = 0; query < queries; ++query) {
      T sum = 0;
      band.for_each_neighbor(query, [&](int64_t index, T weight) { sum += weight * from[index]; });
      band.to[c * queries + query] = sum;
    }
  }
}

template <class T>
void blend(const Context& context, const ColumnsArgs& args) {
  const int64_t rows = args.slots.rows, queries = args.slots.queries;
  for_each_band<T>(context, args, rows, queries, [=](const Band<T> band, Vec<T>* points) {
    if (queries * band.k * band.channels < rows) return blend_directly(band, queries);
    read_columns(band, rows, [&](int64_t row, Vec<T> column) POINTOPS_LAMBDA { points[row] = column; });
    if (!band.weights && band.k == 1) {
      return write_columns(band, queries, [&](int64_t query) POINTOPS_LAMBDA {
        return present(band.idx[query], rows) ? points[band.idx[query]] : Vec<T>{};
      });
    }
    write_columns(band, queries, [&](int64_t query) POINTOPS_LAMBDA {
      Vec<T> sum{};
      band.for_each_neighbor(query,
                             [&](int64_t index, T weight) POINTOPS_LAMBDA { sum += weight * points[index]; });
      return sum;
    });
  });
}

template <class T>
void spread(const Context& context, const ColumnsArgs& args) {
  const int64_t rows = args.slots.rows, queries = args.slots.queries;
  for_each_band<T>(context, args, queries, rows, [=](const Band<T> band, Vec<T>* points) {
    std::fill_n(points, rows, Vec<T>{});
    read_columns(band, queries, [&](int64_t query, Vec<T> column) POINTOPS_LAMBDA {
      band.for_each_neighbor(
          query, [&](int64_t index, T weight) POINTOPS_LAMBDA { points[index] += weight * column; });
    });
    write_columns(band, rows, [&](int64_t row) POINTOPS_LAMBDA { return points[row]; });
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
