// Working copies of matrices, laid out as a Product needs them.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "cpu/product.h"

namespace cig::cpu {

// So many rows of a product's operands and result stay in the nearest caches.
constexpr int kChunkRows = 11 * kTileRows;

inline int64_t round_up(int64_t count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

// Among how many threads to split rows that take so many multiplications each. With less than a million, a
// thread would take longer to wake than to work.
inline int parts_for(int64_t rows, int64_t multiplications, int threads) {
  return std::clamp<int64_t>(std::min(rows * multiplications >> 20, rows / kChunkRows), 1, threads);
}

// An odd number of cache lines, so that a column's entries do not all compete for the same few sets.
inline int stride_for(int columns) {
  return (round_up(columns, kTileColumns) / kTileColumns | 1) * kTileColumns;
}

struct Matrix {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  Matrix from(int64_t row, int column) const { return {(*this)[row] + column, stride}; }

  // Takes in a contiguous matrix, and puts zeros in the rest of its tiles.
  void read(const float* source, int rows, int columns) const {
    for (int row = 0; row < round_up(rows, kTileRows); ++row) {
      const int copied = row < rows ? columns : 0;
      if (copied) std::copy_n(source + int64_t{row} * columns, copied, (*this)[row]);
      std::fill((*this)[row] + copied, (*this)[row] + round_up(columns, kTileColumns), 0.0f);
    }
  }

  // Takes in the transpose of a matrix that has `source_stride` floats to a row.
  void read_transposed(const float* source, int source_stride, int rows, int columns) const {
    for (int first = 0; first < columns; first += kTileColumns) {
      const float* strip = source + int64_t{first} * source_stride;
      const int count = std::min(kTileColumns, columns - first);
      for (int row = 0; row < rows; ++row) {
        float* line = (*this)[row] + first;
        if (count < kTileColumns) std::fill_n(line, kTileColumns, 0.0f);
        for (int column = 0; column < count; ++column) line[column] = strip[column * source_stride + row];
      }
    }
  }

  void write(float* target, int rows, int columns) const {
    for (int row = 0; row < rows; ++row) std::copy_n((*this)[row], columns, target + int64_t{row} * columns);
  }
};

// Matrices in whole tiles, for one task. The memory stays with the thread, so that it is warm for the next.
class Scratch {
 public:
  Matrix take(int rows, int columns) {
    static thread_local std::vector<std::vector<float>> blocks;
    if (taken_ == blocks.size()) blocks.emplace_back();
    std::vector<float>& block = blocks[taken_++];
    const size_t size = round_up(rows, kTileRows) * stride_for(columns);
    block.resize(std::max(block.size(), size + kTileColumns));
    void* data = block.data();
    size_t room = block.size() * sizeof(float);
    std::align(kTileColumns * sizeof(float), size * sizeof(float), data, room);
    return {static_cast<float*>(data), stride_for(columns)};
  }

 private:
  size_t taken_ = 0;
};

}  // namespace cig::cpu
