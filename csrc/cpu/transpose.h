// Turns a block of rows into vectors that hold one channel of each row.
#pragma once

#ifdef __AVX__
#include <immintrin.h>
#endif

#include "cpu/vectors.h"
#include "problem.h"

namespace cig {
namespace {

using Block = Twin<Floats>;
constexpr int kBlockRows = kLaneCount<Block>;

// Every instruction set shuffles cheaply within a group of four floats.
using Quad = VectorOf<float, 4>;

template <class V>
CIG_INLINE auto join(V low, V high) {
  return bit_cast<VectorOf<float, 2 * kLaneCount<V>>>(twin(low, high));
}

// GCC would take the general form through memory.
#ifdef __AVX__
CIG_INLINE VectorOf<float, 8> join(Quad low, Quad high) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
}
#endif
#ifdef __AVX512DQ__
CIG_INLINE Floats join(VectorOf<float, 8> low, VectorOf<float, 8> high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}
#endif

// In each quad, alternates the first (Half = 0) or last two elements of a with those of b.
template <int Half, class V, int... Lane>
CIG_INLINE V interleave(V a, V b, std::integer_sequence<int, Lane...>) {
  return shuffle<(Lane % 2 * kLaneCount<V> + Lane / 4 * 4 + 2 * Half + Lane % 4 / 2)...>(a, b);
}

CIG_INLINE Twin<Floats> interleave(Floats a, Floats b) {
  constexpr auto lanes = std::make_integer_sequence<int, CIG_LANES>{};
  return {interleave<0>(a, b, lanes), interleave<1>(a, b, lanes)};
}

// Four adjacent elements from each of `Count` places.
template <int Count, Dtype Type>
CIG_INLINE auto load_quads(const char* address, int64_t stride) {
  if constexpr (Count > 1) {
    return join(load_quads<Count / 2, Type>(address, stride),
                load_quads<Count / 2, Type>(address + Count / 2 * stride, stride));
  } else if constexpr (Type == Dtype::float32) {
    return load_unaligned<Quad>(address);
  } else {
    using Halves = VectorOf<uint16_t, 8>;
    const auto halves = bit_cast<Halves>(VectorOf<uint64_t, 2>{load_unaligned<uint64_t>(address), 0});
    return bit_cast<Quad>(shuffle<0, 8, 1, 9, 2, 10, 3, 11>(Halves{}, halves));
  }
}

// Reads four channels of a register's worth of rows, and calls put(channel, rows) for each.
template <Dtype Type, class Put>
CIG_INLINE void transpose_quads(const char* address, int64_t row_stride, Put put) {
  const auto rows = [&](int first) {
    return load_quads<CIG_LANES / 4, Type>(address + first * row_stride, 4 * row_stride);
  };
  const Twin<Floats> even = interleave(rows(0), rows(2)), odd = interleave(rows(1), rows(3));
  const Twin<Floats> front = interleave(even.low, odd.low), back = interleave(even.high, odd.high);
  put(0, front.low);
  put(1, front.high);
  put(2, back.low);
  put(3, back.high);
}

template <Dtype Type>
CIG_INLINE float load_element(const char* address) {
  using Word = std::conditional_t<Type == Dtype::float32, uint32_t, uint16_t>;
  return bit_cast<float>(uint32_t{load_unaligned<Word>(address)} << (32 - 8 * sizeof(Word)));
}

// Turns some channels of up to kBlockRows rows into a vector for each channel, `spacing` apart in `out`.
// Lanes with no row get zeros.
template <Dtype Type>
CIG_NOINLINE void transpose(const char* address, int64_t row_stride, int rows, int channels, Block* out,
                            int64_t spacing) {
  int d = 0;
  for (; rows == kBlockRows && d + 4 <= channels;
       d += 4, address += 4 * element_size(Type), out += 4 * spacing) {
    transpose_quads<Type>(address, row_stride, [&](int c, Floats lanes) { out[c * spacing].low = lanes; });
    transpose_quads<Type>(address + CIG_LANES * row_stride, row_stride,
                          [&](int c, Floats lanes) { out[c * spacing].high = lanes; });
  }
  for (; d < channels; ++d, address += element_size(Type), out += spacing) {
    *out = Block{};
    for (int row = 0; row < rows; ++row) set_lane(*out, row, load_element<Type>(address + row * row_stride));
  }
}

}  // namespace
}  // namespace cig
