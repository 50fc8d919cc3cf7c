// Nearest-neighbour search on the CPU. Distances are compared while they are still in the cache.
#pragma once

#include "cpu/dispatch.h"

namespace cig::cpu {

// Every array is contiguous.
struct Search {
  int64_t rows, count;
  int width, rank;
  const float* queries;  // [rows, width]
  const float*
      points;      // [count, width + 1]: each with its squared length, which is infinite if it is absent.
  int64_t* found;  // [rows, rank]: the nearest first. Absent points come last.
};

void nearest(const Search& search, const Kernel& kernel, Threads threads);

}  // namespace cig::cpu
