// Products of matrices that lie in the cache. Built once for each instruction set, with CIG_LANES and the
// name CIG_MULTIPLY given by the build.
#include "cpu/product.h"

#include "cpu/vectors.h"

namespace cig::cpu {
namespace {

// With two vectors to a tile's row, twelve sums, two operands and one factor fill all but one of AVX2's
// registers. AVX-512 has twice as many.
constexpr int kTileVectors = CIG_LANES > 8 ? 4 : 2;

template <int Vectors, Finish F>
CIG_INLINE void multiply_tile(const Product& product, int row, int column) {
  Floats sums[kTileRows][Vectors] = {};
  const float* left = product.left + row * product.left_stride;
  const float* right = product.right + column;
#pragma GCC unroll 4
  for (int step = 0; step < product.depth; ++step, left += product.left_step, right += product.right_stride) {
    for (int r = 0; r < kTileRows; ++r) {
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] += left[r * product.left_stride] * load_unaligned<Floats>(right + v * CIG_LANES);
      }
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const int64_t at = (row + r) * product.out_stride + column + v * CIG_LANES;
      Floats sum = sums[r][v];
      if constexpr (F == Finish::add) sum += load_unaligned<Floats>(product.out + at);
      // Both comparisons let a NaN through, as torch does.
      if constexpr (F == Finish::rectify) sum = sum < 0 ? Floats{} : sum;
      if constexpr (F == Finish::gate) sum = load_unaligned<Floats>(product.gate + at) <= 0 ? Floats{} : sum;
      memcpy(product.out + at, &sum, sizeof sum);
    }
  }
}

// The columns from `column` on, in tiles as wide as will fit. By value, so that the compiler knows that no
// store changes the strides.
template <Finish F, int Vectors = kTileVectors>
CIG_NOINLINE void multiply(const Product product, int column = 0) {
  for (; product.columns - column > (Vectors - 1) * CIG_LANES; column += Vectors * CIG_LANES) {
    for (int row = 0; row < product.rows; row += kTileRows) multiply_tile<Vectors, F>(product, row, column);
  }
  if constexpr (Vectors > 1) {
    if (column < product.columns) multiply<F, Vectors - 1>(product, column);
  }
}

}  // namespace

void CIG_MULTIPLY(const Product& product) {
  switch (product.finish) {
    case Finish::store:
      return multiply<Finish::store>(product);
    case Finish::add:
      return multiply<Finish::add>(product);
    case Finish::rectify:
      return multiply<Finish::rectify>(product);
    case Finish::gate:
      return multiply<Finish::gate>(product);
  }
}

}  // namespace cig::cpu
