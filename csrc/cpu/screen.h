// Nearest neighbours in many dimensions: a product of 16-bit integers leaves a few candidates for each query,
// and only those are measured exactly. The results are those of a scan.
#pragma once

#include "cpu/search.h"

namespace pointops::cpu::POINTOPS_ISA {

// Whether screening is likely to beat a scan, judging by the sizes.
template <class T>
bool screen_pays(const Cloud<T>& query, const Cloud<T>& points, const Request<T>& request) {
  return kMultipliesPairs && sizeof(T) == 4 && !request.by_index && points.dim >= cost::kLeastScreenedDim &&
         query.size >= cost::kFewestScreenedQueries &&
         points.size >= cost::kFewestScreenedPoints(request.k) &&
         points.size * points.dim >= cost::kLeastScreened(request.k);
}

// Meets the request, or returns false if it does not pay or the data do not allow it.
bool screen(const Cloud<float>& query, const Cloud<float>& points, const Request<float>& request,
            int threads);
inline bool screen(const Cloud<double>&, const Cloud<double>&, const Request<double>&, int) { return false; }

}  // namespace pointops::cpu::POINTOPS_ISA
