// Every member's layers for a block's rows, from the inputs in device memory to outputs in shared memory.
#pragma once

#include "hopper/weights.h"

namespace cig::hopper {
namespace {

// One thread's part of a chunk of weights. In memory, each step's words are adjacent over the warpgroup.
struct Chunk {
  uint4 steps[kSteps];
};

// One warpgroup's work on `RowTiles` tiles of rows.
template <int RowTiles>
class Warpgroup {
 public:
  static constexpr int kRows = RowTiles * kTile;
  // Inputs and hidden layers are [piece of the features, row].
  static constexpr int kPieceStride = kRows * kPieceBytes, kTileBytes = kTile / kPiece * kPieceStride;

  CIG_INLINE Warpgroup(const Forward& forward, char* shared)
      : forward_(forward), shared_(shared), stream_(forward.stream(threadIdx.x / kGroupThreads)) {}

  // Rows past `rows` are computed from zeros.
  CIG_INLINE void run(int64_t first_row, int rows) {
    const Plan& plan = forward_.plan;
    fetch();
    load_inputs(first_row, rows);
    publish_to_tensor_cores();

    // By a shuffle, so that the compiler knows it to be the same over the warp.
    const int group = __shfl_sync(~0u, threadIdx.x / kGroupThreads, 0), slot = group % plan.team_size;
    const uint32_t inputs = __cvta_generic_to_shared(shared_);
    const uint32_t hidden = inputs + plan.hidden_start(kRows) + (group - slot) * kTileBytes;
    const int last = plan.layers - 1;
    for (int first = 0; first < plan.members; first += plan.teams()) {
      const int member = first + group / plan.team_size;
      const bool exists = member < plan.members;
      for (int layer = 0; layer < last; ++layer) {
        if (exists)
          multiply(member, layer, slot, layer ? hidden : inputs, layer ? plan.team_size : plan.input_tiles);
        __syncthreads();  // A hidden layer overwrites the one before it.
        if (exists)
          store(hidden + slot * kTileBytes, kPieceStride, kPieceBytes, 0, {kLargestHalf, kLargestHalf});
        publish_to_tensor_cores();
      }
      for (int tile = slot; exists && tile < plan.output_tiles; tile += plan.team_size) {
        multiply(member, last, tile, hidden, plan.team_size);
        store_outputs(inputs + plan.outputs_start(kRows) + member * kRows * plan.output_row_bytes, tile);
      }
    }
    __syncthreads();
  }

 private:
  // Always one chunk ahead, which hides the cache's delay behind the products and the stores.
  CIG_INLINE void fetch() {
    CIG_UNROLL
    for (int step = 0; step < kSteps; ++step) next_.steps[step] = __ldcg(stream_ + step * kGroupThreads);
    stream_ += kSteps * kGroupThreads;
  }

  // A warp writes 8 adjacent pieces at a time.
  CIG_INLINE void load_inputs(int64_t first_row, int rows) const {
    const int width = forward_.plan.widths[0];
    const int row = threadIdx.x / 4 % kRows, pair = threadIdx.x % 4;
    const float* source = forward_.inputs + (first_row + row) * width;
    for (int tile = 0; tile < forward_.plan.input_tiles; ++tile) {
      CIG_UNROLL
      for (int i = 0; i < kTile / kPiece; i += 2 / RowTiles) {
        const int piece = tile * (kTile / kPiece) + i + threadIdx.x / 4 / kRows;
        const auto read = [&](int input) { return row < rows && input < width ? __ldg(source + input) : 0; };
        const int input = piece * kPiece + 2 * pair;
        reinterpret_cast<uint32_t*>(shared_ + piece * kPieceStride + row * kPieceBytes)[pair] =
            to_finite_halves(read(input), read(input + 1));
      }
    }
  }

  CIG_INLINE void multiply(int member, int layer, int tile, uint32_t activations, int chunks) {
    CIG_UNROLL
    for (int side = 0; side < 2; ++side) {
      biases_[side] =
          forward_.weight(member, layer, forward_.plan.widths[layer], tile * kTile + thread_output(side));
    }
    memset(sums_, 0, sizeof sums_);
    CIG_ROLLED
    for (; chunks > 0; --chunks, activations += kTileBytes) {
      const Chunk chunk = next_;
      fetch();
      for (Sums& sums : sums_) pin(sums);
      begin_products();
      CIG_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        CIG_UNROLL
        for (int t = 0; t < RowTiles; ++t) {
          add_products(sums_[t], chunk.steps[step],
                       activations + 2 * step * kPieceStride + t * kTile * kPieceBytes, kPieceStride);
        }
      }
      finish_products();
      for (Sums& sums : sums_) pin(sums);
    }
  }

  CIG_INLINE void store(uint32_t start, int piece_stride, int row_stride, float low,
                        const float (&high)[2]) const {
    const uint32_t address = start + stored_piece() * piece_stride + stored_row() * row_stride;
    CIG_UNROLL
    for (int row = 0; row < kRows; row += 16) {
      uint32_t words[4];
      CIG_UNROLL
      for (int w = 0; w < 4; ++w) {
        const float* pair = sums_[row / kTile][row % kTile / 8 + w / 2][w % 2];
        words[w] = to_halves(pair[0] + biases_[w % 2], pair[1] + biases_[w % 2], low, high[w % 2]);
      }
      store_pieces(address + row * row_stride, words);
    }
  }

  // Outputs are [row, feature], as the score reads them.
  CIG_INLINE void store_outputs(uint32_t start, int tile) const {
    const int means = forward_.plan.padded_channels - tile * kTile;
    // Both ends are multiples of 16, so a whole warp is past the last output or none of it is.
    if (thread_output(0) >= means + forward_.plan.padded_channels) return;
    const auto highest = [&](int side) {
      return thread_output(side) < means ? kLargestHalf : forward_.max_log_var;
    };
    store(start + 2 * tile * kTile, kPieceBytes, forward_.plan.output_row_bytes, -kLargestHalf,
          {highest(0), highest(1)});
  }

  const Forward& forward_;
  char* shared_;
  const uint4* stream_;
  Chunk next_;
  Sums sums_[RowTiles];
  float biases_[2];
};

}  // namespace
}  // namespace cig::hopper
