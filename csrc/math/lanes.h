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
#define CIG_UNROLL _Pragma("unroll")
#define CIG_ROLLED _Pragma("unroll 1")
#else
#define CIG_INLINE inline
#define CIG_NOINLINE __attribute__((noinline))
#define CIG_UNROLL
#define CIG_ROLLED
#endif

// The tests define this too, with host versions of the intrinsics.
#ifdef __CUDACC__
#define CIG_CUDA_INTRINSICS
#endif

namespace cig {
namespace {

template <class To, class From>
CIG_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class V>
struct Lanes {
  using Real = V;
  using Bits = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
  using Wide = double;  // As many lanes, in double precision.
  static CIG_INLINE Bits to_bits(V x) { return bit_cast<Bits>(x); }
  static CIG_INLINE V from_bits(Bits x) { return bit_cast<V>(x); }
  static CIG_INLINE Wide widen(V x) { return x; }
  static CIG_INLINE V narrow(Wide x) { return static_cast<V>(x); }
  static CIG_INLINE V load(const Real* address) { return *address; }
  static CIG_INLINE void store(Real* address, V x) { *address = x; }
};

template <class V>
using RealOf = typename Lanes<V>::Real;

template <class V>
constexpr bool kIsSingle = std::is_same_v<RealOf<V>, float>;

template <class V>
CIG_INLINE V splat(double x) {
  return static_cast<RealOf<V>>(x) - V{};
}

template <class V>
CIG_INLINE V not_a_number() {
  return splat<V>(bit_cast<float>(0x7fc00000u));
}

// Adding to -0 changes nothing, so the compiler drops a sum's first addition. With +0 it may not.
template <class V>
CIG_INLINE V empty_sum() {
  return -V{};
}

template <class Mask, class V>
CIG_INLINE V select(Mask condition, V a, V b) {
  return condition ? a : b;
}

CIG_INLINE bool any_lane(bool condition) { return condition; }

// Either may drop a NaN.
template <class V>
CIG_INLINE V lesser(V a, V b) {
#ifdef CIG_CUDA_INTRINSICS
  if constexpr (kIsSingle<V>) return fminf(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
CIG_INLINE V greater(V a, V b) {
#ifdef CIG_CUDA_INTRINSICS
  if constexpr (kIsSingle<V>) return fmaxf(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
CIG_INLINE V absolute(V x) {
  return greater(-x, x);
}

template <class V>
CIG_INLINE V quotient(V a, V b) {
#ifdef CIG_CUDA_INTRINSICS
  if constexpr (kIsSingle<V>) return __fdividef(a, b);
#endif
  return a / b;
}

template <class V>
CIG_INLINE V reciprocal(V x) {
  return quotient(splat<V>(1), x);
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
    if constexpr (kIsSingle<V>) {
      CIG_UNROLL
      for (int k = 0; k < Capacity; ++k) {
        if (k < end) visit(k);
      }
    } else {
      CIG_ROLLED
      for (int k = 0; k < end; ++k) visit(k);
    }
#else
    if constexpr (Exact) {
#pragma GCC unroll 10
      for (int k = 0; k < end; ++k) visit(k);
    } else {
#pragma GCC unroll 1
      for (int k = 0; k < end; ++k) visit(k);
    }
#endif
  }

  template <class V, class Visit>
  CIG_INLINE void each(Visit visit) const {
    below<V>(count(), visit);
  }

  // Every member but the first.
  template <class V, class Visit>
  CIG_INLINE void others(Visit visit) const {
    each<V>([&](int k) {
      if (k > 0) visit(k);
    });
  }

  template <class V>
  CIG_INLINE V average(V total) const {
    return total * (RealOf<V>{1} / count());
  }
};

}  // namespace
}  // namespace cig
