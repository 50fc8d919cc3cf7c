// Lane types for the CPU, from the compiler's vector extensions. CIG_LANES floats fill one register.
#pragma once

#include <utility>

#include "math/lanes.h"

namespace cig {
namespace {

template <class Element, int N>
struct VectorType {
  typedef Element Type __attribute__((vector_size(N * sizeof(Element))));
};

template <class Element, int N>
using VectorOf = typename VectorType<Element, N>::Type;

using Floats = VectorOf<float, CIG_LANES>;
using Doubles = VectorOf<double, CIG_LANES / 2>;

template <class V>
constexpr int kLaneCount = sizeof(V) / sizeof(V{}[0]);

template <class V>
CIG_INLINE V load_unaligned(const void* address) {
  V loaded;
  memcpy(&loaded, address, sizeof loaded);
  return loaded;
}

template <int First, class V, int... Offsets>
CIG_INLINE auto lanes_from(V x, std::integer_sequence<int, Offsets...>) {
  return VectorOf<std::decay_t<decltype(x[0])>, sizeof...(Offsets)>{x[First + Offsets]...};
}

// The low (0) or high (1) half of a vector.
template <int Which, class V>
CIG_INLINE auto half(V x) {
  return lanes_from<Which * kLaneCount<V> / 2>(x, std::make_integer_sequence<int, kLaneCount<V> / 2>{});
}

template <class V, class Combine>
CIG_INLINE auto fold_lanes(V x, Combine combine) {
  if constexpr (kLaneCount<V> == 2) {
    return combine(x[0], x[1]);
  } else {
    return fold_lanes(combine(half<0>(x), half<1>(x)), combine);
  }
}

template <class Mask>
CIG_INLINE bool any_lane(Mask mask) {
  return fold_lanes(bit_cast<VectorOf<uint64_t, sizeof(Mask) / 8>>(mask),
                    [](auto a, auto b) { return a | b; });
}

// The lanes of a Floats in double precision. Compilers keep a vector wider than a register in memory.
struct DoublesPair {
  Doubles low;
  Doubles high;

  CIG_INLINE DoublesPair operator+(DoublesPair x) const { return {low + x.low, high + x.high}; }
  CIG_INLINE DoublesPair operator*(DoublesPair x) const { return {low * x.low, high * x.high}; }
  CIG_INLINE DoublesPair operator+(double x) const { return {low + x, high + x}; }
  CIG_INLINE DoublesPair operator*(double x) const { return {low * x, high * x}; }
};

template <>
struct Lanes<Floats> {
  using Real = float;
  using Bits = VectorOf<uint32_t, CIG_LANES>;
  using Wide = DoublesPair;
  static CIG_INLINE Wide widen(Floats x) {
    const auto wide = __builtin_convertvector(x, VectorOf<double, CIG_LANES>);
    Wide pair;
    memcpy(&pair, &wide, sizeof pair);
    return pair;
  }
  static CIG_INLINE bool any(decltype(Floats{} < 0) mask) { return any_lane(mask); }
};

template <>
struct Lanes<Doubles> {
  using Real = double;
  using Bits = VectorOf<uint64_t, CIG_LANES / 2>;
  using Wide = Doubles;
  static CIG_INLINE Wide widen(Doubles x) { return x; }
  static CIG_INLINE bool any(decltype(Doubles{} < 0) mask) { return any_lane(mask); }
};

}  // namespace
}  // namespace cig
