#include "cpu/kernels.h"

namespace pointops::cpu::POINTOPS_ISA {

extern const Backend kBackend{fps,
                              search,
                              gather,
                              group,
                              group_backward,
                              chamfer,
                              chamfer_backward,
                              interpolate,
                              interpolate_backward,
                              tube_aggregate,
                              tube_aggregate_backward};

}  // namespace pointops::cpu::POINTOPS_ISA
