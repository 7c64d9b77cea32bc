// Checks of the layouts that live on the device. Each is a small kernel of its own, and none is launched for
// a plain batch. No kernel runs after a failed assertion, so those that follow trust the layout.
#pragma once

#include "common/backend.h"

namespace pointops::cuda {

void validate(const Context& context, const Clouds& clouds);
void validate(const Context& context, const Pairing& pairing);

}  // namespace pointops::cuda
