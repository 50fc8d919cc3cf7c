// What a block does: the forward pass, and then the score of what that left in shared memory.
// Apart from CUDA's intrinsics and instructions.cuh this is plain C++, so the tests also run it on the host.
#pragma once

#include "cuda/thread.h"
#include "hopper/forward.h"

namespace cig::hopper {
namespace {

struct Fused {
  Forward forward;
  Problem problem;
  float* forecast;
  int block_rows;

  static Fused of(const Ensemble& ensemble, const Problem& problem, int processors) {
    const Plan plan = Plan::of(ensemble.widths, problem.members);
    // Every block reads all the weights, so larger blocks are better, unless they leave multiprocessors idle.
    const bool large = problem.rows > processors * kTile && plan.shared_bytes(2 * kTile) <= kSharedBytes;
    return {{plan, ensemble.max_log_var, ensemble.inputs, ensemble.weights,
             static_cast<uint4*>(ensemble.scratch)},
            problem,
            ensemble.forecast,
            large ? 2 * kTile : kTile};
  }

  unsigned blocks() const { return (problem.rows + block_rows - 1) / block_rows; }
};

CIG_INLINE void write_forecast(const Problem& problem, float* forecast, int64_t first_row, int rows) {
  for (int row = threadIdx.x / kWarpSize; row < rows; row += kThreads / kWarpSize) {
    const Row outputs = Row::of(problem, first_row + row);
    for (int channel = threadIdx.x % kWarpSize; channel < problem.channels; channel += kWarpSize) {
      float sum = 0;
      for (int k = 0; k < problem.members; ++k) {
        sum += from_half(reinterpret_cast<const uint16_t*>(outputs.mean + k * outputs.mean_stride)[channel],
                         Dtype::float16);
      }
      forecast[(first_row + row) * problem.channels + channel] = __fdividef(sum, problem.members);
    }
  }
}

template <Estimator E, class Size, int Width>
CIG_INLINE void run_block(Variant<E, Size, Width>, const Fused& fused, char* shared) {
  const Plan& plan = fused.forward.plan;
  const int64_t first_row = int64_t{blockIdx.x} * fused.block_rows;
  const int rows = lesser(int64_t{fused.block_rows}, fused.problem.rows - first_row);
  if (fused.block_rows == kTile) {
    Warpgroup<1>(fused.forward, shared).run(first_row, rows);
  } else {
    Warpgroup<2>(fused.forward, shared).run(first_row, rows);
  }

  // The score indexes rows from the batch's first, so these start as far before the block's own.
  Problem problem = fused.problem;
  const char* means = shared + plan.outputs_start(fused.block_rows) - first_row * plan.output_row_bytes;
  problem.mean = {means, fused.block_rows * plan.output_row_bytes, plan.output_row_bytes};
  problem.log_var = {means + 2 * plan.padded_channels, problem.mean.member_stride, plan.output_row_bytes};
  if (fused.forecast) write_forecast(problem, fused.forecast, first_row, rows);

  const int lanes = kThreads / fused.block_rows, lane = threadIdx.x % lanes, row = threadIdx.x / lanes;
  const WarpTeam<Width> team{problem.weights, problem.channels, Dtype::float16, true, lanes, lane};
  score_row<E>(team, problem, Size{problem.members}, first_row + lesser(row, rows - 1),
               row < rows && lane == 0);
}

// Calls start(Variant{}) with the one that suits the problem.
template <class Start>
void choose_variant(const Problem& problem, Start start) {
  with_estimator(problem.estimator, [&](auto estimator) {
    constexpr Estimator E = decltype(estimator)::value;
    if (problem.members <= 5) return start(Variant<E, Members<5>, 4>{});
    start(Variant<E, Members<kMaxFusedMembers>, 2>{});
  });
}

}  // namespace
}  // namespace cig::hopper
