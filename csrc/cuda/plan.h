// Which CUDA kernel a problem takes, and on what grid. Host code with no CUDA calls, so the tests run it too.
#pragma once

#include <algorithm>

#include "cuda/thread.h"

namespace cig {
namespace {

struct Card {
  int64_t max_blocks = 0x7fffffff;  // In one grid.
  int64_t threads_to_fill = 1 << 16;
};

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline bool is_aligned(const Problem& problem, int width) {
  const int64_t bytes = width * element_size(problem.dtype);
  const auto fits = [&](const Input& input) {
    return reinterpret_cast<uintptr_t>(input.data) % bytes == 0 && input.member_stride % bytes == 0 &&
           input.row_stride % bytes == 0;
  };
  return problem.channels % width == 0 && fits(problem.mean) && fits(problem.log_var);
}

// Few lanes to a row spend the least on shuffles and on idle lanes. More are worth it to read whole cache
// lines of a long row, and to fill the card when rows are few.
inline int choose_log2_lanes(const Problem& problem, const Card& card, int width) {
  constexpr int kSectorBytes = 32;
  // Each lane repeats the work that ends a row, and pairs have much more of that.
  const int channels_per_lane = problem.estimator == Estimator::moment ? 6 : 12;
  int log2_lanes = 0;
  for (int lanes = 1; lanes < kWarpSize && lanes * width < problem.channels; lanes *= 2, ++log2_lanes) {
    const bool reads_part_of_a_sector = lanes * width * element_size(problem.dtype) < kSectorBytes;
    const bool row_is_long = problem.channels >= 2 * lanes * channels_per_lane;
    if (!reads_part_of_a_sector && !row_is_long && problem.rows * lanes >= card.threads_to_fill) break;
  }
  return log2_lanes;
}

template <class Kernel, class Start>
void plan_grids(const Problem& problem, const Card& card, Start start) {
  Launch launch{problem, 0, choose_log2_lanes(problem, card, Kernel::kWidth),
                is_aligned(problem, Kernel::kWidth)};
  const int64_t rows_per_block = kBlockSize >> launch.log2_lanes;
  for (; launch.first_row < problem.rows; launch.first_row += card.max_blocks * rows_per_block) {
    const int64_t blocks =
        std::min(card.max_blocks, divide_up(problem.rows - launch.first_row, rows_per_block));
    start(Kernel{}, launch, static_cast<unsigned>(blocks));
  }
}

// More members leave registers for fewer channels at a time.
template <Estimator E, class Start>
void plan_for_size(const Problem& problem, const Card& card, Start start) {
  const auto take = [&](auto kernel) { plan_grids<decltype(kernel)>(problem, card, start); };
  if constexpr (E == Estimator::moment) {
    if (problem.members == 3) return take(Variant<E, Members<3, true>, 4, 6>{});
    if (problem.members == 5) return take(Variant<E, Members<5, true>, 4, 5>{});
    if (problem.members == 10) return take(Variant<E, Members<10, true>, 4, 3>{});
    if (problem.members < 10) return take(Variant<E, Members<10>, 2, 4>{});
  } else {
    if (problem.members == 5) return take(Variant<E, Members<5, true>, 4, 4>{});
    if (problem.members <= 10) return take(Variant<E, Members<10>, 2, 2>{});
  }
  take(Variant<E, Members<kMaxMembers>, 1, 2>{});
}

// Calls start(Variant{}, launch, blocks) for each grid that the problem needs.
template <class Start>
void plan(const Problem& problem, Start start, const Card& card = {}) {
  with_estimator(problem.estimator,
                 [&](auto estimator) { plan_for_size<decltype(estimator)::value>(problem, card, start); });
}

}  // namespace
}  // namespace cig
