// rows.cpp, as compiled for each instruction set.
#pragma once

#include "problem.h"

namespace cig::cpu {

// Rows of up to this many channels are scored in blocks, one row to a lane.
constexpr int kLongestBlockRow = 160;
// So many rows make whole blocks on every instruction set.
constexpr int kWholeBlocks = 32;

// Scores the rows from `begin` up to `end`.
using ScoreRows = void(const Problem& problem, int64_t begin, int64_t end);

ScoreRows score_rows_baseline, score_rows_avx2, score_rows_avx512;

}  // namespace cig::cpu
