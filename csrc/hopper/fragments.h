// Which values of a tile each thread of a warpgroup holds. The matrix instructions fix all of this.
#pragma once

#include "hopper/plan.h"
#include "math/lanes.h"

namespace cig::hopper {
namespace {

constexpr int kStepInputs = 16, kSteps = kTile / kStepInputs;
constexpr float kLargestHalf = 65504;

// A thread's share of a tile: `[i][side]` is its pair of rows among the i-th 8, for `thread_output(side)`.
using Sums = float[8][2][2];

CIG_INLINE int thread_output(int side) {
  return threadIdx.x % kGroupThreads / 32 * 16 + side * 8 + threadIdx.x % 32 / 4;
}

// A step's weights are four words a thread. Word w has this input and the next, for `thread_output(w % 2)`.
CIG_INLINE int thread_input(int word) { return word / 2 * 8 + threadIdx.x % 4 * 2; }

// The piece whose address a lane gives to `store_pieces`.
CIG_INLINE int stored_row() { return threadIdx.x % 32 / 16 * 8 + threadIdx.x % 8; }
CIG_INLINE int stored_piece() { return threadIdx.x % kGroupThreads / 32 * 2 + threadIdx.x / 8 % 2; }

}  // namespace
}  // namespace cig::hopper
