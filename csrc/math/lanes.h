// What the formulas need of a lane type V: a float or double here, or a vector of them in cpu/vectors.h.
//
// The math headers are compiled once for each instruction set. They live in an unnamed namespace and call no
// inline function of the standard library, or the linker could hand an AVX-512 copy to the baseline path.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define CIG_INLINE __device__ __forceinline__
#define CIG_NOINLINE __device__ __noinline__
#else
#define CIG_INLINE inline
#define CIG_NOINLINE __attribute__((noinline))
#endif

namespace cig {
namespace {

template <class V>
struct Lanes;

template <>
struct Lanes<float> {
  using Real = float;
  using Bits = uint32_t;
  using Wide = double;  // As many lanes, in double precision.
  static CIG_INLINE Wide widen(float x) { return x; }
  static CIG_INLINE bool any(bool condition) { return condition; }
};

template <>
struct Lanes<double> {
  using Real = double;
  using Bits = uint64_t;
  using Wide = double;
  static CIG_INLINE Wide widen(double x) { return x; }
  static CIG_INLINE bool any(bool condition) { return condition; }
};

template <class V>
using RealOf = typename Lanes<V>::Real;

template <class V>
constexpr bool kIsSingle = std::is_same_v<RealOf<V>, float>;

template <class To, class From>
CIG_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class V>
CIG_INLINE V splat(double x) {
  return static_cast<RealOf<V>>(x) - V{};
}

// Both return `b` where either is NaN.
template <class V>
CIG_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
CIG_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

template <class V>
CIG_INLINE V absolute(V x) {
  return greater(-x, x);
}

template <class V>
CIG_INLINE V reciprocal(V x) {
#ifdef __CUDA_ARCH__
  if constexpr (kIsSingle<V>) return __fdividef(1.0f, x);
#endif
  return 1 / x;
}

// The ensemble's size. `Capacity` sizes the arrays; an exact size lets the compiler drop the loops' tests.
template <int Capacity, bool Exact = false>
struct Members {
  static constexpr int kCapacity = Capacity;
  int given;

  CIG_INLINE int count() const { return Exact ? Capacity : given; }

  // Calls visit(k) for k from 0 below `end`. A GPU keeps an array in registers only if such loops unroll,
  // which is not worth the code on the rare double-precision pass.
  template <class V, class Visit>
  CIG_INLINE void below(int end, Visit visit) const {
#ifdef __CUDACC__
    constexpr int kUnroll = kIsSingle<V> ? Capacity : 1;
#pragma unroll kUnroll
    for (int k = 0; k < Capacity; ++k) {
      if (k >= end) break;
      visit(k);
    }
#else
#pragma GCC unroll 5
    for (int k = 0; k < end; ++k) visit(k);
#endif
  }

  template <class V, class Visit>
  CIG_INLINE void each(Visit visit) const {
    below<V>(count(), visit);
  }
};

}  // namespace
}  // namespace cig
