// One channel's share of the entropy and of each estimator, written so that nothing small cancels.
#pragma once

#include "math/elementary.h"

namespace cig {
namespace {

// The members' variances in one channel: member k has base + excess[k]. The base is the smallest of them, so
// nearly equal variances keep their differences to full precision.
template <class V, class Size>
struct Variances {
  V lowest_log_var;
  V reach;  // The largest |log_var|.
  V base;
  V excess[Size::kCapacity];

  CIG_INLINE Variances(Size size, const V* log_var, V resolution) {
    V lowest = log_var[0], highest = log_var[0];
    size.template each<V>([&](int k) {
      lowest = lesser(lowest, log_var[k]);
      highest = greater(highest, log_var[k]);
    });
    const V smallest = exponential(lowest);
    size.template each<V>([&](int k) { excess[k] = smallest * exp_minus_one(log_var[k] - lowest); });
    lowest_log_var = lowest;
    reach = greater(-lowest, highest);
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
    const V per_member = splat<V>(RealOf<V>{1} / size.count());
    V total{};
    size.template each<V>([&](int k) { total += variances.excess[k]; });
    excess = total * per_member;
    variance = variances.base + excess;
    precision = reciprocal(variance);

    // With y_k = v_k / variance - 1, the gap is -mean log(1 + y_k). The y_k sum to zero, so the product of
    // the 1 + y_k is 1 plus terms of second and higher order, which are gathered apart.
    V product = splat<V>(1), first_order{}, higher_orders{};
    size.template each<V>([&](int k) {
      const V y = (variances.excess[k] - excess) * precision;
      higher_orders += y * (first_order + higher_orders);
      first_order += y;
      product *= variances[k] * precision;
    });
    V log_product = logarithm(product, higher_orders);

    const auto underflows = product < splat<V>(1e-30);
    if (Lanes<V>::any(underflows)) {
      V sum_of_logs{};
      size.template each<V>([&](int k) { sum_of_logs += logarithm(variances[k] * precision); });
      log_product = underflows ? sum_of_logs : log_product;
    }
    gap = -log_product * per_member;
  }
};

// Twice the moment estimate: log(Var m + mean v) - mean log v.
template <class V, class Size>
CIG_INLINE V moment_term(Size size, const V* mean, const Pooled<V>& pooled) {
  const V per_member = splat<V>(RealOf<V>{1} / size.count());
  // Offsets from a member are exact where the means are large and close, and no larger than their range.
  V sum{}, sum_of_squares{};
  size.template each<V>([&](int k) {
    if (k == 0) return;
    const V offset = mean[k] - mean[0];
    sum += offset;
    sum_of_squares += offset * offset;
  });
  const V spread = (sum_of_squares - sum * (sum * per_member)) * per_member;
  return log_one_plus(spread * pooled.precision) + pooled.gap;
}

// What a pairwise distance needs of one member.
template <class V>
struct Gaussian {
  V mean;
  V excess;
  V variance;
  V precision;
  V log_ratio;  // log(variance / base)
};

// Four times the Bhattacharyya distance.
template <class V>
CIG_INLINE V bhattacharyya_term(const Gaussian<V>& a, const Gaussian<V>& b) {
  const V offset = a.mean - b.mean;
  const V half_difference = (a.excess - b.excess) * splat<V>(0.5);
  return offset * offset * reciprocal(a.variance + b.variance) +
         log_one_plus((half_difference * a.precision) * (half_difference * b.precision));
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
  const V x = a.log_ratio - b.log_ratio;
  const V difference = a.excess - b.excess;
  const V up = difference * b.precision, down = difference * a.precision;
  const V square = x * x;
  const V even = up * down * splat<V>(0.5);
  const V odd = x * square * polynomial(square, 1. / 6, 1. / 120, 1. / 5040);
  const auto close = square < splat<V>(0.75);
  const V offset = a.mean - b.mean;
  return {offset * offset * b.precision + (close ? even + odd : up - x),
          offset * offset * a.precision + (close ? even - odd : x - down)};
}

}  // namespace
}  // namespace cig
