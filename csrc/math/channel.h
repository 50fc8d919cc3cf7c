// One channel's share of the entropy and of each estimator, written so that nothing small cancels.
#pragma once

#include "math/elementary.h"

namespace cig {
namespace {

// Members mostly agree, and then a short formula is as accurate as the general one. Each lane keeps the one
// that suits it, so a row's result does not depend on its neighbours. The short ones are single precision.
template <class V, class Mask, class Short, class General>
CIG_INLINE V short_unless(Mask needs_general, Short short_formula, General general_formula) {
  if constexpr (kIsSingle<V>) {
    const V found = short_formula();
    if (__builtin_expect(!any_lane(needs_general), 1)) return found;
    return select(needs_general, general_formula(), found);
  } else {
    return general_formula();
  }
}

// The population variance. Offsets from one member are exact where the values are large and close.
template <class V, class Size, class Values>
CIG_INLINE V spread(Size size, Values values) {
  const V first = values[0];
  V sum = empty_sum<V>(), sum_of_squares = empty_sum<V>();
  size.template others<V>([&](int k) {
    const V offset = values[k] - first;
    sum += offset;
    sum_of_squares += offset * offset;
  });
  return size.average(sum_of_squares - sum * size.average(sum));
}

// Within this |log_var|, the ratio of two variances is finite and normal.
template <class Real>
constexpr Real kLogVarLimit = kIsSingle<Real> ? 40 : 350;

// One channel's log-variances, and what several formulas need to know of them.
template <class V>
struct LogVariances {
  const V* values;
  V lowest;
  V highest;
  V offsets;  // Summed, from the first member.

  template <class Size>
  CIG_INLINE LogVariances(Size size, const V* log_var)
      : values(log_var), lowest(log_var[0]), highest(log_var[0]), offsets(empty_sum<V>()) {
    size.template others<V>([&](int k) {
      lowest = lesser(lowest, log_var[k]);
      highest = greater(highest, log_var[k]);
      offsets += offset(k);
    });
  }

  CIG_INLINE V operator[](int k) const { return values[k]; }
  CIG_INLINE V offset(int k) const { return values[k] - values[0]; }
  CIG_INLINE V range() const { return highest - lowest; }
  CIG_INLINE V reach_from(V level) const { return greater(highest - level, level - lowest); }

  CIG_INLINE auto is_beyond_limit() const { return greater(-lowest, highest) > kLogVarLimit<RealOf<V>>; }
};

// The members' variances in one channel: member k has base + excess[k]. The base is the smallest of them, so
// nearly equal variances keep their differences to full precision.
template <class V, class Size>
struct Variances {
  V base;
  V excess[Size::kCapacity];

  CIG_INLINE Variances(Size size, const LogVariances<V>& log_var, V resolution) {
    const V smallest = exponential(log_var.lowest);
    size.template each<V>([&](int k) { excess[k] = smallest * exp_minus_one(log_var[k] - log_var.lowest); });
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
    V first_order = (variances.excess[0] - excess) * precision, higher_orders = empty_sum<V>();
    size.template others<V>([&](int k) {
      const V y = (variances.excess[k] - excess) * precision;
      higher_orders += y * (first_order + higher_orders);
      first_order += y;
    });
    const auto near_one = [&] { return small_log_one_plus(higher_orders); };
    const auto anywhere = [&] { return log_of_product(size, variances, higher_orders); };
    gap = -size.average(short_unless<V>(higher_orders < kSmallLogLimit, near_one, anywhere));
  }

 private:
  template <class Size>
  CIG_INLINE V log_of_product(Size size, const Variances<V, Size>& variances, V higher_orders) const {
    V product = variances[0] * precision;
    size.template others<V>([&](int k) { product = product * (variances[k] * precision); });
    V log_product = logarithm(product, higher_orders);

    const auto underflows = product < splat<V>(1e-30);
    if (any_lane(underflows)) {
      V sum_of_logs{};
      size.template each<V>([&](int k) { sum_of_logs += logarithm(variances[k] * precision); });
      log_product = select(underflows, sum_of_logs, log_product);
    }
    return log_product;
  }
};

// Twice the moment estimate, log(Var m + mean v) - mean log v, is log(1 + this) + pooled.gap.
template <class V, class Size, class Means>
CIG_INLINE V moment_excess(Size size, Means mean, const Pooled<V>& pooled) {
  return spread<V>(size, mean) * pooled.precision;
}

// With no resolution it is log(1 + this), in far fewer steps: mean log v is then known, and over that
// geometric mean, mean v is 1 + mean(exp(c) - 1 - c) for the centred log-variances c.
template <class V, class Size, class Means>
CIG_INLINE V moment_excess(Size size, Means mean, const LogVariances<V>& log_var) {
  const V centre = size.average(log_var.offsets);
  const V log_geometric_mean = log_var[0] + centre;
  const V of_means = spread<V>(size, mean) * exponential(-log_geometric_mean);
  const auto sum = [&](auto term) {
    V total = term(-centre);
    size.template others<V>([&](int k) { total += term(log_var.offset(k) - centre); });
    return total;
  };
  const auto near = [&] { return sum([](V c) { return small_exp_remainder(c); }); };
  const auto anywhere = [&] { return sum([](V c) { return exp_remainder(c); }); };
  const V remainders =
      short_unless<V>(log_var.reach_from(log_geometric_mean) > kSmallExpLimit, near, anywhere);
  return of_means + size.average(remainders);
}

// What the Bhattacharyya distance needs of one member.
template <class V>
struct Gaussian {
  V mean;
  V excess;
  V variance;
  V precision;
};

// Four times the Bhattacharyya distance is of_means + log(1 + of_variances).
template <class V>
struct BhattacharyyaTerms {
  V of_means;
  V of_variances;

  CIG_INLINE BhattacharyyaTerms(const Gaussian<V>& a, const Gaussian<V>& b) {
    const V offset = a.mean - b.mean;
    const V difference = a.excess - b.excess;
    of_means = offset * offset * reciprocal(a.variance + b.variance);
    of_variances = (difference * (a.precision * 0.25f)) * (difference * b.precision);
  }
};

// A member's variance over the first member's, in the forms that the KL divergence needs.
template <class V>
struct VarianceRatio {
  V value;
  V rise;  // value - 1
  V log;
  V remainder;  // rise - log: the variances' share of twice KL(member || first)

  static CIG_INLINE VarianceRatio from_log(V log) {
    return {exponential(log), exp_minus_one(log), log, exp_remainder(log)};
  }

  static CIG_INLINE VarianceRatio from_rise(V value, V rise) {
    return {value, rise, logarithm(value, rise), log_remainder(value, rise)};
  }
};

}  // namespace
}  // namespace cig
