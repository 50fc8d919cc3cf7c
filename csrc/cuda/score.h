// The CUDA back end, declared without CUDA's headers. Failures throw std::runtime_error.
#pragma once

#include "problem.h"

namespace cig::cuda {

// Queues the kernel on `stream`, a cudaStream_t of `device`, and does not wait for it.
void score(const Problem& problem, int device, void* stream);

// Whether the driver and the card can run the code that was built.
bool runs_on(int device);

}  // namespace cig::cuda
