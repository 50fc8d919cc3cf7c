// An ensemble's forward pass and its score in one kernel, declared without CUDA's headers.
#pragma once

#include <vector>

#include "problem.h"

namespace cig::hopper {

// Perceptrons whose last layer gives the means and then the log-variances.
struct Ensemble {
  std::vector<int> widths;  // From the inputs to the outputs.
  float max_log_var;
  const float* inputs;   // [rows, widths[0]], the same for every member
  const float* weights;  // [members, size], laid out as in cpu/perceptron.h
  void* scratch;         // `scratch_bytes` of device memory
  float* forecast;       // [rows, channels] for the members' mean, or null
};

// 0 if the kernel cannot take such an ensemble.
int64_t scratch_bytes(const std::vector<int>& widths, int members);

// Like cuda::score, with the ensemble's outputs in place of the problem's mean and log_var.
void score(const Ensemble& ensemble, const Problem& problem, int device, void* stream);

bool runs_on(int device);

}  // namespace cig::hopper
