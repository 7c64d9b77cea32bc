#include "cpu/kernels.h"

namespace pointops::cpu::POINTOPS_ISA {

#define POINTOPS_ENTRY(name, Args) name,
extern const Backend kBackend{POINTOPS_KERNELS(POINTOPS_ENTRY)};

}  // namespace pointops::cpu::POINTOPS_ISA
