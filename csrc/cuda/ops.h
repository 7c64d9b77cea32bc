// The ops of common/backend.h. They expect the context's device to be current.
#pragma once

#include "common/backend.h"

namespace pointops::cuda {

POINTOPS_KERNELS(POINTOPS_DECLARE)

// A search and its reverse, which share their trees. The clouds have been through validate().
void search_both_ways(const Context&, const SearchArgs& there, const SearchArgs& back);

}  // namespace pointops::cuda
