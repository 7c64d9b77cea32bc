// The ops of common/backend.h. They expect the context's device to be current.
#pragma once

#include "common/backend.h"

namespace pointops::cuda {

POINTOPS_KERNELS(POINTOPS_DECLARE)

// As `search`, for clouds and a pairing that have been through validate().
void search_validated(const Context&, const SearchArgs&);

}  // namespace pointops::cuda
