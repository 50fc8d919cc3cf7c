// How a block shares out an ensemble's layers, and where everything lies in its shared memory.
//
// A block takes 64 or 128 rows through every member. Its four warpgroups form teams, each with one member at
// a time, and a warpgroup computes a tile of 64 of a layer's outputs for all the rows. The weights are the
// left operand and go straight to registers, so shared memory is left to the activations.
#pragma once

#include <algorithm>

#include "hopper/ensemble.h"

namespace cig::hopper {
namespace {

constexpr int kTile = 64;  // Rows, outputs and inputs are all taken in tiles of this many.
constexpr int kGroups = 4, kGroupThreads = 128, kThreads = kGroups * kGroupThreads;
constexpr int kMaxLayers = 5, kMaxFusedMembers = 10;
constexpr int kSharedBytes = 227 * 1024;
// Activations are float16, in pieces of 8 features of one row.
constexpr int kPiece = 8, kPieceBytes = 16;
// A chunk is a tile's weights for a tile of inputs.
constexpr int kChunkBytes = 2 * kTile * kTile;

constexpr int pieces(int count, int size) { return (count + size - 1) / size; }

struct Plan {
  int members;
  int layers;
  int widths[kMaxLayers + 1];
  int starts[kMaxLayers + 1];  // Of each layer among a member's weights, and then their end.
  int team_size;               // In warpgroups. Every hidden layer is padded to as many tiles.
  int input_tiles;
  int output_tiles;
  int channels;
  int padded_channels;  // The log-variances start here among the outputs.
  int output_row_bytes;
  int stream_chunks;  // Room for each warpgroup's weights, in the order that it reads them.

  // `members` stays 0 for an ensemble that does not fit.
  static Plan of(const std::vector<int>& widths, int members) {
    Plan plan{};
    plan.layers = static_cast<int>(widths.size()) - 1;
    if (plan.layers < 2 || plan.layers > kMaxLayers || members > kMaxFusedMembers || widths.back() % 2)
      return plan;
    const int widest = *std::max_element(widths.begin() + 1, widths.end() - 1);
    if (widest > kGroups * kTile || std::max(widths.front(), widths.back()) > kSharedBytes / kTile)
      return plan;

    plan.members = members;
    std::copy(widths.begin(), widths.end(), plan.widths);
    for (int l = 0; l < plan.layers; ++l)
      plan.starts[l + 1] = plan.starts[l] + (widths[l] + 1) * widths[l + 1];
    plan.team_size = widest <= kTile ? 1 : widest <= 2 * kTile ? 2 : kGroups;
    plan.input_tiles = pieces(widths.front(), kTile);
    plan.channels = widths.back() / 2;
    plan.padded_channels = pieces(plan.channels, kPiece) * kPiece;
    plan.output_tiles = pieces(2 * plan.padded_channels, kTile);
    // An odd number of pieces puts neighbouring rows in different banks.
    plan.output_row_bytes = 4 * plan.padded_channels + kPieceBytes;
    // The last chunk is fetched ahead, and never used.
    plan.stream_chunks = pieces(members, plan.teams()) * plan.member_chunks(0) + 1;
    if (plan.shared_bytes(kTile) > kSharedBytes) plan.members = 0;
    return plan;
  }

  constexpr int64_t scratch_bytes() const {
    return members ? int64_t{kGroups} * stream_chunks * kChunkBytes : 0;
  }

  constexpr int teams() const { return kGroups / team_size; }

  // What the warpgroup at `slot` in its team reads of one member.
  constexpr int member_chunks(int slot) const {
    return input_tiles + (layers - 2 + pieces(output_tiles - slot, team_size)) * team_size;
  }

  // Shared memory holds the inputs, each team's hidden layer, and every member's outputs.
  constexpr int hidden_start(int rows) const { return 2 * rows * input_tiles * kTile; }
  constexpr int outputs_start(int rows) const { return hidden_start(rows) + 2 * rows * kGroups * kTile; }
  constexpr int shared_bytes(int rows) const {
    return outputs_start(rows) + members * rows * output_row_bytes;
  }

  // The column of a layer's weights that gives this padded output, or -1.
  constexpr int column(int layer, int output) const {
    if (layer < layers - 1) return output < widths[layer + 1] ? output : -1;
    if (output < padded_channels) return output < channels ? output : -1;
    return output - padded_channels < channels ? output - padded_channels + channels : -1;
  }
};

}  // namespace
}  // namespace cig::hopper
