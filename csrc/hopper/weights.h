// The members' weights: as the caller holds them, and as a stream of float16 for each warpgroup.
#pragma once

#include "hopper/fragments.h"

namespace cig::hopper {
namespace {

CIG_INLINE uint32_t to_finite_halves(float first, float second) {
  return to_halves(first, second, -kLargestHalf, kLargestHalf);
}

struct Forward {
  Plan plan;
  float max_log_var;
  const float* inputs;
  const float* weights;
  uint4* streams;  // [kGroups, plan.stream_chunks, kSteps, kGroupThreads]

  CIG_INLINE uint4* stream(int group) const {
    return streams + group * plan.stream_chunks * kSteps * kGroupThreads + threadIdx.x % kGroupThreads;
  }

  // A layer has a row for each input, and then one of biases. Padding reads as 0.
  CIG_INLINE float weight(int member, int layer, int row, int output) const {
    const int column = plan.column(layer, output);
    if (column < 0) return 0;
    return __ldg(weights + member * plan.starts[plan.layers] + plan.starts[layer] +
                 row * plan.widths[layer + 1] + column);
  }
};

// Rounds the weights, and puts them in the order that the warpgroups will read them. A block does one chunk.
CIG_INLINE void pack_chunk(const Forward& forward) {
  const Plan& plan = forward.plan;
  const int group = blockIdx.y, slot = group % plan.team_size, step = threadIdx.x / kGroupThreads;
  const int member = blockIdx.x / plan.member_chunks(slot) * plan.teams() + group / plan.team_size;
  int layer = 0, tile = slot, chunk = blockIdx.x % plan.member_chunks(slot);
  if (chunk >= plan.input_tiles) {
    const int product = 1 + (chunk - plan.input_tiles) / plan.team_size;
    chunk = (chunk - plan.input_tiles) % plan.team_size;
    layer = lesser(product, plan.layers - 1);
    tile += (product - layer) * plan.team_size;
  }
  uint32_t words[4];
  CIG_UNROLL
  for (int w = 0; w < 4; ++w) {
    const auto read = [&](int input) {
      const bool exists = member < plan.members && input < plan.widths[layer];
      return exists ? forward.weight(member, layer, input, tile * kTile + thread_output(w % 2)) : 0;
    };
    const int input = chunk * kTile + step * kStepInputs + thread_input(w);
    words[w] = to_finite_halves(read(input), read(input + 1));
  }
  forward.stream(group)[(blockIdx.x * kSteps + step) * kGroupThreads] = {words[0], words[1], words[2],
                                                                         words[3]};
}

}  // namespace
}  // namespace cig::hopper
