// The ops of common/backend.h. They expect the context's device to be current.
#pragma once

#include "common/backend.h"

namespace pointops::cuda {

void fps(const Context&, const FpsArgs&);
void search(const Context&, const SearchArgs&);
void gather(const Context&, const GatherArgs&);
void group(const Context&, const GroupArgs&);
void group_backward(const Context&, const GroupBackwardArgs&);
void chamfer(const Context&, const ChamferArgs&);
void chamfer_backward(const Context&, const ChamferBackwardArgs&);
void interpolate(const Context&, const InterpolateArgs&);
void interpolate_backward(const Context&, const InterpolateBackwardArgs&);
void tube_aggregate(const Context&, const TubeAggregateArgs&);
void tube_aggregate_backward(const Context&, const TubeAggregateBackwardArgs&);

// As `search`, for clouds and a pairing that have been through validate().
void search_validated(const Context&, const SearchArgs&);

}  // namespace pointops::cuda
