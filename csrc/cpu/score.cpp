#include "cpu/score.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <stdexcept>

namespace cig::cpu {
namespace {

// Elements of each input that a thread takes at a time: some tens of microseconds of work.
constexpr int64_t kElementsPerChunk = 32768;

struct Job {
  const Problem& problem;
  ScoreRows* score_rows;
  int64_t rows_per_chunk;
  std::atomic<int64_t> next_row{0};
};

void take_chunks(void* data) {
  Job& job = *static_cast<Job*>(data);
  for (int64_t begin; (begin = job.next_row.fetch_add(job.rows_per_chunk)) < job.problem.rows;) {
    job.score_rows(job.problem, begin, std::min(begin + job.rows_per_chunk, job.problem.rows));
  }
}

int64_t rows_per_chunk(const Problem& problem) {
  const int64_t multiple = problem.channels <= kLongestBlockRow ? kWholeBlocks : 1;
  return std::max<int64_t>(1, kElementsPerChunk / (multiple * problem.members * problem.channels)) * multiple;
}

ScoreRows* find_kernel(const std::string& name) {
  for (const Kernel& kernel : kernels()) {
    if (kernel.name == name && kernel.usable) return kernel.score_rows;
  }
  throw std::invalid_argument("no CPU kernel named '" + name + "' runs on this processor");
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

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> built = {
#ifdef CIG_WITH_X86
      {"avx512", score_rows_avx512,
       __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")},
      {"avx2", score_rows_avx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#endif
      {"baseline", score_rows_baseline, true},
  };
  return built;
}

void score(const Problem& problem, const std::string& kernel_name, int threads, RunParallel* run_parallel) {
  check_weights(problem);
  Job job{problem, find_kernel(kernel_name), rows_per_chunk(problem)};
  // All of the threads or one: OpenMP ends and restarts workers when a team's size changes.
  if (threads > 1 && problem.rows > job.rows_per_chunk) {
    run_parallel(take_chunks, &job, threads, 0);
  } else {
    take_chunks(&job);
  }
}

}  // namespace cig::cpu
