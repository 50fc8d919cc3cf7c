// product.cpp, as compiled for each instruction set.
#pragma once

#include <cstdint>

namespace cig::cpu {

// A product is worked out in whole tiles, so its matrices must have room for these multiples.
constexpr int kTileRows = 6;
constexpr int kTileColumns = 16;

// What becomes of each entry of a product.
enum class Finish {
  store,
  add,      // To what `out` holds.
  rectify,  // Stored, or 0 if it is negative.
  gate,     // Stored, or 0 where `gate` is not positive.
};

// out = left × right, with strides in floats.
struct Product {
  int rows, columns, depth;
  const float* left;
  int64_t left_stride, left_step;  // From one row to the next, and along a row. Swapped, they transpose it.
  const float* right;
  int64_t right_stride;
  float* out;
  int64_t out_stride;
  Finish finish;
  const float* gate = nullptr;  // With the stride of `out`.
};

using Multiply = void(const Product& product);

Multiply multiply_baseline, multiply_avx2, multiply_avx512;

}  // namespace cig::cpu
