// The plane that fits a neighbourhood best, as every back end computes it: in double, by a fixed sequence of
// operations that IEEE 754 defines to the bit.
#pragma once

#include <cmath>

#include "common/backend.h"

namespace pointops {

// A neighbourhood is a line if its second variance is at most this part of the total, which leaves a wide
// margin above rounding. pointops/_spread.py has the same two numbers.
constexpr double kThinnest = 0x1p-40;
constexpr double kLevel = 0x1p-10;  // a smaller component of a unit vector is too doubtful to decide a sign

// A symmetric matrix, and the axes in which it is written. V is double or, on the CPU, a vector of them.
template <class V>
struct Spread {
  V variance[3];
  V covariance[3];  // of the two axes other than this one
  V axes[3][3];

  POINTOPS_INLINE void reset_axes() {
    for (int i = 0; i < 3; ++i) {
      for (int d = 0; d < 3; ++d) axes[i][d] = V{} + (i == d ? 1.0 : 0.0);
    }
  }
};

// The covariance of the points that `idx` lists, scaled to a trace of one unless they coincide. The list
// begins with a point, and any missing slots come last.
template <class T>
POINTOPS_INLINE Spread<double> spread_of(const T* points, const int64_t* idx, int64_t k) {
  const T* const origin = points + 3 * idx[0];  // sums about a member keep their digits anywhere on Earth
  double x = 0, y = 0, z = 0, xx = 0, yy = 0, zz = 0, yz = 0, zx = 0, xy = 0;
  int64_t count = 1;
  for (; count < k && idx[count] >= 0; ++count) {
    const T* const point = points + 3 * idx[count];
    const double dx = double(point[0]) - origin[0], dy = double(point[1]) - origin[1],
                 dz = double(point[2]) - origin[2];
    x += dx, y += dy, z += dz;
    xx += dx * dx, yy += dy * dy, zz += dz * dz;
    yz += dy * dz, zx += dz * dx, xy += dx * dy;
  }
  const double mean_x = x / count, mean_y = y / count, mean_z = z / count;
  xx -= x * mean_x, yy -= y * mean_y, zz -= z * mean_z;
  yz -= y * mean_z, zx -= z * mean_x, xy -= x * mean_y;
  const double trace = xx + yy + zz, divisor = trace > 0 ? trace : 1;
  return {{xx / divisor, yy / divisor, zz / divisor}, {yz / divisor, zx / divisor, xy / divisor}, {}};
}

template <class V>
POINTOPS_INLINE void turn(V& a, V& b, V cosine, V sine) {
  const V turned = cosine * a - sine * b;
  b = sine * a + cosine * b;
  a = turned;
}

// Jacobi's rotation about axis R, which leaves the other two without covariance.
template <int R, class V, class Root>
POINTOPS_INLINE void rotate_about(Spread<V>& spread, Root root) {
  constexpr int P = (R + 1) % 3, Q = (R + 2) % 3;
  constexpr double kNegligible = 0x1p-100;  // keeps 0 / 0 and slow subnormal numbers out
  const V zero{}, given = spread.covariance[R];
  const V covariance = (given < 0 ? -given : given) > kNegligible ? given : zero;
  const V half_gap = (spread.variance[Q] - spread.variance[P]) * 0.5;
  const V radius = root(half_gap * half_gap + covariance * covariance + kNegligible * kNegligible);
  const V tangent = covariance / (half_gap + (half_gap < 0 ? -radius : radius));
  const V cosine = 1 / root(1 + tangent * tangent), sine = tangent * cosine;
  spread.variance[P] -= tangent * covariance;
  spread.variance[Q] += tangent * covariance;
  spread.covariance[R] = zero;
  turn(spread.covariance[Q], spread.covariance[P], cosine, sine);
  for (int d = 0; d < 3; ++d) turn(spread.axes[P][d], spread.axes[Q][d], cosine, sine);
}

// Finds the principal axes. A rotation is one long chain, so several matrices take turns.
template <int N, class V, class Root>
POINTOPS_INLINE void diagonalize(Spread<V>* spreads, Root root) {
  constexpr int kSweeps = 5;  // convergence is quadratic
  for (int i = 0; i < N; ++i) spreads[i].reset_axes();
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (int i = 0; i < N; ++i) rotate_about<0>(spreads[i], root);
    for (int i = 0; i < N; ++i) rotate_about<1>(spreads[i], root);
    for (int i = 0; i < N; ++i) rotate_about<2>(spreads[i], root);
  }
}

template <class V>
struct Principal {
  V variance;
  V axis[3];
};

// Puts the one with the smaller variance first.
template <class V>
POINTOPS_INLINE void order_axes(Principal<V>& a, Principal<V>& b) {
  const auto swap = b.variance < a.variance;
  const Principal<V> first = a, second = b;
  a.variance = swap ? second.variance : first.variance;
  b.variance = swap ? first.variance : second.variance;
  for (int d = 0; d < 3; ++d) {
    a.axis[d] = swap ? second.axis[d] : first.axis[d];
    b.axis[d] = swap ? first.axis[d] : second.axis[d];
  }
}

template <class V>
struct Plane {
  V normal[3];
  V curvature;
};

// From a diagonalized spread. The normal points up or, if it is level, along y or else x.
template <class V, class Root>
POINTOPS_INLINE Plane<V> plane_of(const Spread<V>& spread, Root root) {
  const auto principal = [&](int i) {
    return Principal<V>{spread.variance[i], {spread.axes[i][0], spread.axes[i][1], spread.axes[i][2]}};
  };
  // Coincident points keep this order, which makes them a line along x.
  Principal<V> least = principal(2), middle = principal(1), most = principal(0);
  order_axes(least, middle), order_axes(middle, most), order_axes(least, middle);

  // Of a line's normals, the one nearest to z or, if the line is upright, to y.
  const V zero{}, *const line = most.axis;
  const auto upright = line[0] * line[0] + line[1] * line[1] <= kLevel * kLevel;
  const V along = upright ? line[1] : line[2];
  const V across[3] = {-along * line[0], (upright ? zero + 1 : zero) - along * line[1],
                       (upright ? zero : zero + 1) - along * line[2]};
  const V scale = 1 / root(across[0] * across[0] + across[1] * across[1] + across[2] * across[2]);

  const auto thin = middle.variance <= kThinnest;
  Plane<V> plane;
  V deciding = zero;
  for (int d = 0; d < 3; ++d) {
    const V component = thin ? across[d] * scale : least.axis[d];
    deciding = component * component > kLevel * kLevel ? component : deciding;
    plane.normal[d] = component;
  }
  for (int d = 0; d < 3; ++d) plane.normal[d] = deciding < 0 ? zero - plane.normal[d] : plane.normal[d];
  plane.curvature = thin ? zero : least.variance > 0 ? least.variance : zero;
  return plane;
}

// One row of cloud b, from its neighbours to its results.
template <class T>
struct NormalRow {
  const NormalsArgs& args;
  int64_t b;
  int64_t row;

  POINTOPS_INLINE bool absent() const { return args.idx[row * args.k] < 0; }

  POINTOPS_INLINE Spread<double> spread() const {
    if (absent()) return {};
    const T* const indexed = args.points.cloud<T>(b) - 3 * args.points.index_base(b);
    return spread_of(indexed, args.idx + row * args.k, args.k);
  }

  POINTOPS_INLINE void write(const Plane<double>& plane) const {
    const T* const point = static_cast<const T*>(args.points.data) + 3 * row;
    double facing = 0;
    if (args.viewpoints) {
      for (int d = 0; d < 3; ++d) facing += plane.normal[d] * (args.viewpoints[3 * b + d] - point[d]);
    }
    const double sign = absent() ? 0 : facing < 0 ? -1 : 1;
    for (int d = 0; d < 3; ++d) static_cast<T*>(args.normals)[3 * row + d] = sign * plane.normal[d] + 0.0;
    static_cast<T*>(args.curvature)[row] = plane.curvature;
  }
};

}  // namespace pointops
