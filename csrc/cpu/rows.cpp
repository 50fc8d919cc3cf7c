// The CPU kernel: gives each row to the team that suits it. Built once for each instruction set, with
// CIG_LANES and the name CIG_SCORE_ROWS given by the build.
#include "cpu/rows.h"

#include "cpu/block_team.h"
#include "cpu/channel_team.h"

namespace cig {
namespace {

static_assert(cpu::kWholeBlocks % kBlockRows == 0);

// A block takes a step for each channel, however few its rows. A row alone takes a step for each vector of
// channels, and about three more to finish.
bool block_pays(int rows, int channels) {
  return channels <= cpu::kLongestBlockRow && rows * (channels / kBlockRows + 3) > channels;
}

template <Estimator E, class Size, class Team>
__attribute__((flatten)) CIG_NOINLINE auto first_pass(const Team& team, const Problem& problem,
                                                      int64_t index) {
  return read_in_single<E>(team, problem, Size{problem.members}, index);
}

template <Estimator E>
__attribute__((flatten)) CIG_NOINLINE void finish_row(const ChannelTeam& team, const Problem& problem,
                                                      int64_t index, Reading<float> reading) {
  write_outputs(problem, index, settle<E>(team, problem, index, reading));
}

template <Estimator E>
__attribute__((flatten)) CIG_NOINLINE void finish_block(const ChannelTeam& team, const Problem& problem,
                                                        int64_t first, int rows,
                                                        const Reading<Block>& block) {
  if (rows == kBlockRows && !any_lane(block.failed() | block.is_doubtful())) {
    return write_outputs(problem, first, block);
  }
  for (int row = 0; row < rows; ++row) {
    finish_row<E>(team, problem, first + row,
                  {get_lane(block.novelty, row), get_lane(block.entropy, row), get_lane(block.margin, row),
                   get_lane(block.entropy_error, row)});
  }
}

template <Estimator E, class Size>
void score_rows(const Problem& problem, int64_t begin, int64_t end) {
  const ChannelTeam team(problem);
  for (int64_t first = begin; first < end; first += kBlockRows) {
    const int rows = lesser<int64_t>(kBlockRows, end - first);
    if (block_pays(rows, problem.channels)) {
      finish_block<E>(team, problem, first, rows,
                      first_pass<E, Size>(BlockTeam(problem, team.reducer(), first, rows), problem, first));
      continue;
    }
    for (int64_t index = first; index < first + rows; ++index) {
      finish_row<E>(team, problem, index, first_pass<E, Size>(team, problem, index));
    }
  }
}

// The default bonus has three members, and the paper five.
template <Estimator E>
void score_rows_of_any_size(const Problem& problem, int64_t begin, int64_t end) {
  if (problem.members == 3) return score_rows<E, Members<3, true>>(problem, begin, end);
  if (problem.members == 5) return score_rows<E, Members<5, true>>(problem, begin, end);
  // This estimator does so little for each member that a short loop's overhead shows.
  if constexpr (E == Estimator::moment) {
    if (problem.members == 2) return score_rows<E, Members<2, true>>(problem, begin, end);
    if (problem.members == 4) return score_rows<E, Members<4, true>>(problem, begin, end);
    if (problem.members == 10) return score_rows<E, Members<10, true>>(problem, begin, end);
  }
  score_rows<E, Members<kMaxMembers>>(problem, begin, end);
}

}  // namespace

void cpu::CIG_SCORE_ROWS(const Problem& problem, int64_t begin, int64_t end) {
  switch (problem.estimator) {
    case Estimator::moment:
      return score_rows_of_any_size<Estimator::moment>(problem, begin, end);
    case Estimator::bhattacharyya:
      return score_rows_of_any_size<Estimator::bhattacharyya>(problem, begin, end);
    case Estimator::kl:
      return score_rows_of_any_size<Estimator::kl>(problem, begin, end);
  }
}

}  // namespace cig
