// One channel's share of the entropy and of each estimator, written so that nothing small cancels.
#pragma once

#include "math/elementary.h"

namespace cig {
namespace {

template <class V, class Size>
CIG_INLINE V least(Size size, const V* values) {
  V found = values[0];
  size.template others<V>([&](int k) { found = lesser(found, values[k]); });
  return found;
}

template <class V, class Size>
CIG_INLINE V greatest(Size size, const V* values) {
  V found = values[0];
  size.template others<V>([&](int k) { found = greater(found, values[k]); });
  return found;
}

// The population variance. Offsets from one member are exact where the values are large and close.
template <class V, class Size>
CIG_INLINE V spread(Size size, const V* values) {
  V sum = empty_sum<V>(), sum_of_squares = empty_sum<V>();
  size.template others<V>([&](int k) {
    const V offset = values[k] - values[0];
    sum += offset;
    sum_of_squares += offset * offset;
  });
  return size.average(sum_of_squares - sum * size.average(sum));
}

// The members' variances in one channel: member k has base + excess[k]. The base is the smallest of them, so
// nearly equal variances keep their differences to full precision.
template <class V, class Size>
struct Variances {
  V lowest_log_var;
  V base;
  V excess[Size::kCapacity];

  CIG_INLINE Variances(Size size, const V* log_var, V resolution) {
    const V lowest = least(size, log_var);
    const V smallest = exponential(lowest);
    size.template each<V>([&](int k) { excess[k] = smallest * exp_minus_one(log_var[k] - lowest); });
    lowest_log_var = lowest;
    base = smallest + resolution;
  }

  CIG_INLINE V operator[](int k) const { return base + excess[k]; }
};

// The mean of the variances, and gap = log(mean variance) - mean(log variance) >= 0.
template <class V>
struct Pooled {
  V excess;
  V variance;
  V precision;
  V gap;

  template <class Size>
  CIG_INLINE Pooled(Size size, const Variances<V, Size>& variances) {
    V total = empty_sum<V>();
    size.template each<V>([&](int k) { total += variances.excess[k]; });
    excess = size.average(total);
    variance = variances.base + excess;
    precision = reciprocal(variance);

    // With y_k = v_k / variance - 1, the gap is -mean log(1 + y_k). The y_k sum to zero, so the product of
    // the 1 + y_k is 1 plus terms of second and higher order, which are gathered apart.
    V product = variances[0] * precision;
    V first_order = (variances.excess[0] - excess) * precision, higher_orders = empty_sum<V>();
    size.template others<V>([&](int k) {
      const V y = (variances.excess[k] - excess) * precision;
      higher_orders += y * (first_order + higher_orders);
      first_order += y;
      product = product * (variances[k] * precision);
    });
    V log_product = logarithm(product, higher_orders);

    const auto underflows = product < splat<V>(1e-30);
    if (any_lane(underflows)) {
      V sum_of_logs{};
      size.template each<V>([&](int k) { sum_of_logs += logarithm(variances[k] * precision); });
      log_product = select(underflows, sum_of_logs, log_product);
    }
    gap = -size.average(log_product);
  }
};

// Twice the moment estimate: log(Var m + mean v) - mean log v.
template <class V, class Size>
CIG_INLINE V moment_term(Size size, const V* mean, const Pooled<V>& pooled) {
  return log_one_plus(spread(size, mean) * pooled.precision) + pooled.gap;
}

// The same with no resolution, in far fewer steps: mean log v is then known, and over that geometric mean,
// mean v is 1 + mean(exp(c) - 1 - c) for the centred log-variances c.
template <class V, class Size>
CIG_INLINE V moment_term(Size size, const V* mean, const V* log_var) {
  V offsets = empty_sum<V>(), remainders = empty_sum<V>();
  size.template others<V>([&](int k) { offsets += log_var[k] - log_var[0]; });
  const V centre = size.average(offsets);
  size.template each<V>(
      [&](int k) { remainders += exp_remainder(k ? (log_var[k] - log_var[0]) - centre : -centre); });
  return log_one_plus(spread(size, mean) * exponential(-(log_var[0] + centre)) + size.average(remainders));
}

// What a pairwise distance needs of one member.
template <class V>
struct Gaussian {
  V mean;
  V excess;
  V variance;
  V precision;
  V log_variance;  // Less any constant that the members share. Only KL reads it.
};

// Four times the Bhattacharyya distance.
template <class V>
CIG_INLINE V bhattacharyya_term(const Gaussian<V>& a, const Gaussian<V>& b) {
  const V offset = a.mean - b.mean;
  const V difference = a.excess - b.excess;
  return offset * offset * reciprocal(a.variance + b.variance) +
         log_one_plus((difference * (a.precision * 0.25f)) * (difference * b.precision));
}

template <class V>
struct BothWays {
  V forward;
  V backward;
};

// Twice KL(a || b) and twice KL(b || a).
template <class V>
CIG_INLINE BothWays<V> kl_terms(const Gaussian<V>& a, const Gaussian<V>& b) {
  // With x = log(v_a / v_b), the variances give expm1(x) - x one way and expm1(-x) + x the other. That
  // cancels for small x, where (cosh x - 1) +- (sinh x - x) does not.
  const V x = a.log_variance - b.log_variance;
  const V difference = a.excess - b.excess;
  const V up = difference * b.precision, down = difference * a.precision;
  const V square = x * x;
  const V even = up * down * splat<V>(0.5);
  const V odd = x * square * polynomial(square, 1. / 6, 1. / 120, 1. / 5040);
  const auto close = square < splat<V>(0.75);
  const V offset = a.mean - b.mean;
  return {offset * offset * b.precision + select(close, even + odd, up - x),
          offset * offset * a.precision + select(close, even - odd, x - down)};
}

}  // namespace
}  // namespace cig
