#include "cpu/score.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace cig::cpu {
namespace {

// Elements of each input that a thread takes at a time: some tens of microseconds of work.
constexpr int64_t kElementsPerChunk = 32768;

int64_t rows_per_chunk(const Problem& problem) {
  const int64_t multiple = problem.channels <= kLongestBlockRow ? kWholeBlocks : 1;
  return std::max<int64_t>(1, kElementsPerChunk / (multiple * problem.members * problem.channels)) * multiple;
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
  const int64_t chunk = rows_per_chunk(problem);
  threads.share((problem.rows + chunk - 1) / chunk, [&](int64_t index) {
    kernel.score_rows(problem, index * chunk, std::min((index + 1) * chunk, problem.rows));
  });
}

}  // namespace cig::cpu
