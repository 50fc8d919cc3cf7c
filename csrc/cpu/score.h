// The CPU back end: which instruction sets there are, and how rows are shared among threads.
#pragma once

#include <string>
#include <vector>

#include "cpu/rows.h"

namespace cig::cpu {

struct Kernel {
  std::string name;
  ScoreRows* score_rows;
  bool usable;  // On this processor.
};

// Every kernel built, fastest first.
const std::vector<Kernel>& kernels();

// OpenMP's GOMP_parallel: runs work(data) on each of `threads` threads and waits for them.
using RunParallel = void(void (*work)(void*), void* data, unsigned threads, unsigned flags);

// `run_parallel` is not called when `threads` is 1.
void score(const Problem& problem, const std::string& kernel_name, int threads, RunParallel* run_parallel);

}  // namespace cig::cpu
