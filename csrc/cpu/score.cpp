#include "cpu/score.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace cig::cpu {
namespace {

// A thread takes at least this many elements of each input at a time: some tens of microseconds of work.
constexpr int64_t kLeastElements = 32768;
// Few, since the prefetcher starts cold on each.
constexpr int kChunksPerThread = 4;

int64_t rows_per_chunk(const Problem& problem, int threads) {
  const int64_t multiple = problem.channels <= kLongestBlockRow ? kWholeBlocks : 1;
  const int64_t rows = std::max(kLeastElements / (problem.members * problem.channels),
                                problem.rows / (kChunksPerThread * threads));
  return std::max<int64_t>(1, rows / multiple) * multiple;
}

void check_weights(const Problem& problem) {
  for (int d = 0; problem.weights && d < problem.channels; ++d) {
    if (!std::isfinite(problem.weights[d]) || problem.weights[d] < 0) {
      throw std::invalid_argument("weights must be finite and not negative, but weights[" +
                                  std::to_string(d) + "] is " + std::to_string(problem.weights[d]));
    }
  }
}

}  // namespace

void score(const Problem& problem, const Kernel& kernel, Threads threads) {
  check_weights(problem);
  const int64_t chunk = rows_per_chunk(problem, threads.count);
  threads.share((problem.rows + chunk - 1) / chunk, [&](int64_t index) {
    kernel.score_rows(problem, index * chunk, std::min((index + 1) * chunk, problem.rows));
  });
}

}  // namespace cig::cpu
