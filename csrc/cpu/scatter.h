// The mean and scatter matrix of rows, on the CPU.
#pragma once

#include "cpu/dispatch.h"

namespace cig::cpu {

// Every array is contiguous, and the results start at zero.
struct Cloud {
  int64_t rows;
  int blocks, width;
  const float* values;  // [rows, blocks, width]
  const bool* valid;    // [rows]
  double* mean;         // [blocks, width]
  double* scatter;      // [blocks, width, width]: the sum of the centred rows' outer products.
};

void scatter(const Cloud& cloud, const Kernel& kernel, Threads threads);

}  // namespace cig::cpu
