#include "cuda/columns.h"
#include "cuda/rows.h"

namespace pointops::cuda {
namespace {

constexpr int64_t kWidestInPlace = 3;

template <class T>
struct Transpose {
  Clouds clouds;
  T* out;

  POINTOPS_DEVICE const T* prepare(int64_t row) const {
    return static_cast<const T*>(clouds.data) + row * clouds.dim;
  }
  POINTOPS_DEVICE void apply(const T* point, int64_t row, int64_t axis) const {
    out[axis * clouds.total_rows() + row] = point[axis];
  }
};

}  // namespace

template <class T>
Columns<T> as_columns(const Context& context, const Clouds& clouds) {
  if (clouds.dim <= kWidestInPlace) return {static_cast<const T*>(clouds.data), clouds.dim, 1};
  const int64_t rows = clouds.total_rows();
  const auto [transposed] = scratch<T>(context, rows * clouds.dim);
  for_each_element(context, rows, clouds.dim, Transpose<T>{clouds, transposed});
  return {transposed, 1, rows};
}

template Columns<float> as_columns(const Context&, const Clouds&);
template Columns<double> as_columns(const Context&, const Clouds&);

}  // namespace pointops::cuda
