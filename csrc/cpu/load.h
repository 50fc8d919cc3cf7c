// Moves adjacent elements between memory and registers.
#pragma once

#include "cpu/vectors.h"
#include "problem.h"

namespace cig {
namespace {

constexpr int kCacheLine = 64;

template <class V, class Word, int... Lane>
CIG_INLINE V load_converted(const char* address, std::integer_sequence<int, Lane...>) {
  const auto words = load_unaligned<VectorOf<Word, sizeof...(Lane)>>(address);
  return V{words[Lane]...};
}

// One register's worth of float32 or bfloat16 elements.
template <class V>
CIG_INLINE V load_register(const char* address, Dtype dtype) {
  constexpr int N = kLaneCount<V>;
  constexpr auto lanes = std::make_integer_sequence<int, N>{};
  if (dtype == Dtype::float32) return load_converted<V, float>(address, lanes);
  const auto bits = load_converted<VectorOf<uint32_t, N>, uint16_t>(address, lanes) << 16;
  return __builtin_convertvector(bit_cast<VectorOf<float, N>>(bits), V);
}

template <class V>
CIG_INLINE Twin<V> load(const char* address, Dtype dtype) {
  return {load_register<V>(address, dtype),
          load_register<V>(address + kLaneCount<V> * element_size(dtype), dtype)};
}

// For the few loads that would run past the end of a tensor: `size` bytes, then zeros.
template <class V>
CIG_NOINLINE Twin<V> load_padded(const char* address, Dtype dtype, int64_t size) {
  char padded[sizeof(Twin<V>)] = {};
  memcpy(padded, address, size);
  return load<V>(padded, dtype);
}

// Two whole registers wherever the tensor, which stops at `end`, has them.
template <class V>
CIG_INLINE Twin<V> load_before(const char* end, const char* address, Dtype dtype) {
  const int64_t left = end - address;
  return left >= 2 * kLaneCount<V> * element_size(dtype) ? load<V>(address, dtype)
                                                         : load_padded<V>(address, dtype, left);
}

CIG_INLINE void store(float* address, Floats x) { memcpy(address, &x, sizeof x); }

// Copied whole, the pair would go through the stack.
CIG_INLINE void store(float* address, Twin<Floats> x) {
  store(address, x.low);
  store(address + CIG_LANES, x.high);
}

// Rounds a count of elements up.
CIG_INLINE int whole_registers(int count) { return (count + CIG_LANES - 1) / CIG_LANES * CIG_LANES; }

CIG_INLINE const char* end_of(const Input& input, const Problem& problem) {
  return input.data + (problem.members - 1) * input.member_stride + (problem.rows - 1) * input.row_stride +
         int64_t{problem.channels} * element_size(problem.dtype);
}

}  // namespace
}  // namespace cig
