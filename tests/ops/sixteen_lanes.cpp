// The AVX-512 kernel's source at its 16 lanes, which the compiler lowers to whatever this processor has.
#define CIG_LANES 16
#define CIG_SCORE_ROWS score_rows_avx512
#include "cpu/rows.cpp"

extern "C" bool score(const cig::Problem* problem) {
  cig::cpu::score_rows_avx512(*problem, 0, problem->rows);
  return true;
}
