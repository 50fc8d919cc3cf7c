// The CPU back end of the score.
#pragma once

#include "cpu/dispatch.h"

namespace cig::cpu {

void score(const Problem& problem, const Kernel& kernel, Threads threads);

}  // namespace cig::cpu
