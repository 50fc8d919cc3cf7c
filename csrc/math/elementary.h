// Branch-free exponentials and logarithms that stay accurate near exp(0) and log(1).
//
// Single precision is good to about 2e-7 and double to about 1e-14. NaN in gives NaN out.
#pragma once

#include "math/lanes.h"

namespace cig {
namespace {

constexpr double kLog2 = 0.6931471805599453;

template <class V>
struct Format {
  using Word = typename Lanes<RealOf<V>>::Bits;
  static constexpr int kMantissaBits = kIsSingle<V> ? 23 : 52;
  static constexpr int kBias = kIsSingle<V> ? 127 : 1023;
  static constexpr Word kMantissaSpan = Word{1} << kMantissaBits;
  // The exponentials hold for |x| up to this.
  static constexpr double kExpLimit = kIsSingle<V> ? 87 : 708;
};

// Coefficients go from the constant term up. Taking them in pairs halves the chain of dependent steps.
template <class V, class... Rest>
CIG_INLINE V polynomial(V x, double constant, double slope, Rest... rest) {
  const V line = splat<V>(constant) + x * splat<V>(slope);
  if constexpr (sizeof...(rest) == 0) {
    return line;
  } else if constexpr (sizeof...(rest) == 1) {
    return line + x * x * splat<V>(rest...);
  } else {
    return line + x * x * polynomial(x, rest...);
  }
}

// exp(x) = scale * (1 + f + f^2 tail), with scale a power of two. Near 0, scale is 1 and f is x.
template <class V>
struct SplitExp {
  V scale;
  V f;
  V tail;

  CIG_INLINE V growth() const { return f * f * tail + f; }
};

template <class V>
CIG_INLINE SplitExp<V> split_exp(V x) {
  using F = Format<V>;
  // Adding this rounds to an integer, and leaves it, biased, in the low bits.
  const V shifter = splat<V>(1.5 * F::kMantissaSpan + F::kBias);
  const V shifted = x * splat<V>(1 / kLog2) + shifter;
  const V n = shifted - shifter;
  V f, tail;
  if constexpr (kIsSingle<V>) {  // a minimax fit
    f = x - n * splat<V>(kLog2);
    tail = polynomial(f, 0.499999982, 0.166665436, 0.0416671998, 0.00836651901, 0.00138825216);
  } else {  // The first part of log 2 is short, so its product with n is exact.
    f = (x - n * splat<V>(0.693359375)) - n * splat<V>(-2.1219444005469058e-4);
    tail = polynomial(f, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
                      1. / 3628800, 1. / 39916800);
  }
  return {Lanes<V>::from_bits(Lanes<V>::to_bits(shifted) << F::kMantissaBits), f, tail};
}

template <class V>
CIG_INLINE V exponential(V x) {
  const SplitExp<V> e = split_exp(x);
  return e.scale * e.growth() + e.scale;
}

template <class V>
CIG_INLINE V exp_minus_one(V x) {
  const SplitExp<V> e = split_exp(x);
  return e.scale * e.growth() + (e.scale - 1);
}

// exp(x) - 1 - x
template <class V>
CIG_INLINE V exp_remainder(V x) {
  const SplitExp<V> e = split_exp(x);
  return e.scale * (e.f * e.f) * e.tail + (e.scale * e.f + ((e.scale - 1) - x));
}

constexpr float kSmallExpLimit = 1.25f;

// The same to a relative 1e-5, by a minimax fit for |x| up to kSmallExpLimit: with no scale to find, it takes
// half the steps. For the terms of novelty, which do not cancel.
template <class V>
CIG_INLINE V small_exp_remainder(V x) {
  return x * x *
         polynomial(x, 0.500002811, 0.166663714, 0.0416329073, 0.00833806197, 0.00144741679, 0.000200532581);
}

// log(x) = whole + linear + curved, with whole a multiple of log 2. Near 1, whole is 0 and linear is x - 1.
template <class V>
struct SplitLog {
  V whole;
  V linear;
  V curved;
};

// x = 2^n * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
template <class V>
struct Binary {
  V n;
  V mantissa;
};

// For a normal x > 0. An infinite or NaN x comes out finite.
template <class V>
CIG_INLINE Binary<V> to_binary(V x) {
  using F = Format<V>;
  using L = Lanes<V>;
  const auto low_end = L::to_bits(splat<V>(0.7071067811865476));
  const auto shifted = L::to_bits(x) + (L::to_bits(splat<V>(1)) - low_end);
  const V mantissa = L::from_bits((shifted & (F::kMantissaSpan - 1)) + low_end);
  const V n = L::from_bits((shifted >> F::kMantissaBits) | L::to_bits(splat<V>(F::kMantissaSpan))) -
              splat<V>(F::kMantissaSpan + F::kBias);
  return {n, mantissa};
}

// For a normal x > 0. Near 1 it reads `x_minus_one`, which the caller may know better than x.
template <class V>
CIG_INLINE SplitLog<V> split_log(V x, V x_minus_one) {
  const auto [n, mantissa] = to_binary(x);
  const V f = select(n == 0, x_minus_one, mantissa - 1);
  const V whole = n * splat<V>(kLog2) + x * 0;  // The last term keeps an infinite or NaN x.
  if constexpr (kIsSingle<V>) {                 // a minimax fit
    return {whole, f,
            f * f *
                polynomial(f, -0.500003238, 0.333347136, -0.249712028, 0.199069336, -0.172436672, 0.161801007,
                           -0.100801317)};
  } else {  // 2 atanh(s), where 2 s = f - s f
    const V s = f / (2 + f);
    return {whole, f,
            s * (s * s * polynomial(s * s, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15) - f)};
  }
}

template <class V>
CIG_INLINE V logarithm(V x, V x_minus_one) {
  const SplitLog<V> l = split_log(x, x_minus_one);
  return l.whole + (l.linear + l.curved);
}

// x - 1 - log(x)
template <class V>
CIG_INLINE V log_remainder(V x, V x_minus_one) {
  const SplitLog<V> l = split_log(x, x_minus_one);
  return ((x_minus_one - l.linear) - l.whole) - l.curved;
}

template <class V>
CIG_INLINE V logarithm(V x) {
  return logarithm(x, x - 1);
}

constexpr float kSmallLogLimit = -0.3f;

// log(1 + x) for x from kSmallLogLimit to 0, by a minimax fit. In single precision only.
template <class V>
CIG_INLINE V small_log_one_plus(V x) {
  return x + x * x * polynomial(x, -0.500023002, 0.332301283, -0.264844689, 0.10962716, -0.396509612);
}

// log(1 + x) for x >= 0, to a relative 1e-5: for the terms of novelty, which do not cancel.
template <class V>
CIG_INLINE V log_one_plus(V x) {
#ifdef CIG_CUDA_INTRINSICS
  if constexpr (kIsSingle<V>) {
    // The card's own logarithm is one instruction, but near 1 its error is an absolute 2e-7.
    return select(x < 0.0625f, x * polynomial(x, 1., -1. / 2, 1. / 3, -1. / 4), __logf(1 + x));
  }
#endif
  return logarithm(1 + x, x);
}

template <class V>
CIG_INLINE V sigmoid(V x) {
  const V limit = splat<V>(Format<V>::kExpLimit);
  return select(x < -limit, V{}, select(x > limit, splat<V>(1), reciprocal(1 + exponential(-x))));
}

}  // namespace
}  // namespace cig
