// Lane types for the CPU, from the compiler's vector extensions. CIG_LANES floats fill one register.
#pragma once

#ifdef __AVX__
#include <immintrin.h>
#endif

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
struct ElementType {
  using Type = std::decay_t<decltype(V{}[0])>;
};

template <class V>
using ElementOf = typename ElementType<V>::Type;

template <class V>
constexpr int kLaneCount = sizeof(V) / sizeof(ElementOf<V>);

template <class Value>
CIG_INLINE Value load_unaligned(const void* address) {
  Value value;
  memcpy(&value, address, sizeof value);
  return value;
}

template <int First, class V, int... Offsets>
CIG_INLINE auto lanes_from(V x, std::integer_sequence<int, Offsets...>) {
  return VectorOf<ElementOf<V>, sizeof...(Offsets)>{x[First + Offsets]...};
}

// Picks lanes of a and b, which are numbered in that order.
template <int... Lane, class V>
CIG_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Lane...);
#else
  return __builtin_shuffle(a, b, decltype(a == b){Lane...});
#endif
}

// Combines the low half of the lanes with the high half until one is left.
template <class V, class Combine>
CIG_INLINE auto fold_lanes(V x, Combine combine) {
  constexpr int kHalf = kLaneCount<V> / 2;
  if constexpr (kHalf == 1) {
    return combine(x[0], x[1]);
  } else {
    constexpr auto offsets = std::make_integer_sequence<int, kHalf>{};
    return fold_lanes(combine(lanes_from<0>(x, offsets), lanes_from<kHalf>(x, offsets)), combine);
  }
}

// Two registers as one lane type. The formulas are long chains of dependent steps, and two chains side by
// side keep the processor busy. A plain vector of twice the size would not do: compilers keep it in memory.
template <class V>
struct Twin {
  V low;
  V high;
};

template <class V>
struct ElementType<Twin<V>> : ElementType<V> {};

template <class V>
CIG_INLINE Twin<V> twin(V low, V high) {
  return {low, high};
}

#define CIG_TWIN_OPERATOR(op)                              \
  template <class V>                                       \
  CIG_INLINE auto operator op(Twin<V> a, Twin<V> b) {      \
    return twin(a.low op b.low, a.high op b.high);         \
  }                                                        \
  template <class V>                                       \
  CIG_INLINE auto operator op(Twin<V> a, ElementOf<V> b) { \
    return twin(a.low op b, a.high op b);                  \
  }                                                        \
  template <class V>                                       \
  CIG_INLINE auto operator op(ElementOf<V> a, Twin<V> b) { \
    return twin(a op b.low, a op b.high);                  \
  }

CIG_TWIN_OPERATOR(+)
CIG_TWIN_OPERATOR(-)
CIG_TWIN_OPERATOR(*)
CIG_TWIN_OPERATOR(/)
CIG_TWIN_OPERATOR(&)
CIG_TWIN_OPERATOR(|)
CIG_TWIN_OPERATOR(<<)
CIG_TWIN_OPERATOR(>>)
CIG_TWIN_OPERATOR(<)
CIG_TWIN_OPERATOR(>)
CIG_TWIN_OPERATOR(==)
CIG_TWIN_OPERATOR(!=)
#undef CIG_TWIN_OPERATOR

template <class V>
CIG_INLINE Twin<V> operator-(Twin<V> x) {
  return {-x.low, -x.high};
}

template <class V>
CIG_INLINE void operator+=(Twin<V>& a, Twin<V> b) {
  a = a + b;
}

template <class Mask, class V>
CIG_INLINE Twin<V> select(Twin<Mask> mask, Twin<V> a, Twin<V> b) {
  return {mask.low ? a.low : b.low, mask.high ? a.high : b.high};
}

template <class V>
CIG_INLINE Twin<V> lesser(Twin<V> a, Twin<V> b) {
  return {lesser(a.low, b.low), lesser(a.high, b.high)};
}

template <class V>
CIG_INLINE Twin<V> greater(Twin<V> a, Twin<V> b) {
  return {greater(a.low, b.low), greater(a.high, b.high)};
}

template <class V>
CIG_INLINE ElementOf<V> get_lane(const Twin<V>& x, int lane) {
  return load_unaligned<ElementOf<V>>(reinterpret_cast<const char*>(&x) + lane * sizeof(ElementOf<V>));
}

template <class V>
CIG_INLINE void set_lane(Twin<V>& x, int lane, ElementOf<V> value) {
  memcpy(reinterpret_cast<char*>(&x) + lane * sizeof value, &value, sizeof value);
}

template <class Mask>
CIG_INLINE bool any_lane(Mask mask) {
#ifdef __AVX__
  if constexpr (sizeof mask == 32) return _mm256_movemask_ps(bit_cast<__m256>(mask));
#endif
#ifdef __AVX512DQ__
  if constexpr (sizeof mask == 64) return _mm512_movepi32_mask(bit_cast<__m512i>(mask));
#endif
  const auto words = bit_cast<VectorOf<uint64_t, sizeof mask / 8>>(mask);
  return fold_lanes(words, [](auto a, auto b) { return a | b; }) != 0;
}

template <class Mask>
CIG_INLINE bool any_lane(Twin<Mask> mask) {
  return any_lane(mask.low | mask.high);
}

template <class V>
CIG_INLINE auto sum_lanes(V x) {
  return fold_lanes(x, [](auto a, auto b) { return a + b; });
}

template <class V>
CIG_INLINE auto sum_lanes(Twin<V> x) {
  return sum_lanes(x.low + x.high);
}

CIG_INLINE Doubles to_doubles(Doubles x) { return x; }

CIG_INLINE Twin<Doubles> to_doubles(Floats x) {
  const auto wide = __builtin_convertvector(x, VectorOf<double, CIG_LANES>);
  return load_unaligned<Twin<Doubles>>(&wide);
}

CIG_INLINE Floats to_floats(Twin<Doubles> x) {
  VectorOf<double, CIG_LANES> wide;
  memcpy(&wide, &x, sizeof wide);
  return __builtin_convertvector(wide, Floats);
}

// One register alone, for loops that hold so many values that two would spill.
template <>
struct Lanes<Floats> {
  using Real = float;
  using Bits = VectorOf<uint32_t, CIG_LANES>;
  using Wide = Twin<Doubles>;
  static CIG_INLINE Bits to_bits(Floats x) { return bit_cast<Bits>(x); }
  static CIG_INLINE Floats from_bits(Bits x) { return bit_cast<Floats>(x); }
};

template <class V>
struct Lanes<Twin<V>> {
  using Real = ElementOf<V>;
  using Words = VectorOf<typename Lanes<Real>::Bits, kLaneCount<V>>;
  using Bits = Twin<Words>;
  using Wide = Twin<decltype(to_doubles(V{}))>;
  static CIG_INLINE Bits to_bits(Twin<V> x) { return {bit_cast<Words>(x.low), bit_cast<Words>(x.high)}; }
  static CIG_INLINE Twin<V> from_bits(Bits x) { return {bit_cast<V>(x.low), bit_cast<V>(x.high)}; }
  static CIG_INLINE Wide widen(Twin<V> x) { return {to_doubles(x.low), to_doubles(x.high)}; }
  static CIG_INLINE Twin<V> narrow(Wide x) { return {to_floats(x.low), to_floats(x.high)}; }
  static CIG_INLINE Twin<V> load(const Real* address) { return load_unaligned<Twin<V>>(address); }
  static CIG_INLINE void store(Real* address, Twin<V> x) { memcpy(address, &x, sizeof x); }
};

}  // namespace
}  // namespace cig
