// Trees that outlive a call, in memory that the caller keeps.
#pragma once

#include "cpu/search.h"

namespace pointops::cpu::POINTOPS_ISA {

// Gives cloud b of a checked batch its trees, if there is a forest.
template <class T>
void open_trees(const Forest& forest, const Clouds& clouds, int64_t b, Cloud<T>& cloud);

}  // namespace pointops::cpu::POINTOPS_ISA
