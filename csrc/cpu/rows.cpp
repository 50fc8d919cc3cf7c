// The CPU kernel: one vector's lanes share a row. Built once for each instruction set, with CIG_LANES and the
// name CIG_SCORE_ROWS given by the build.
#include "cpu/rows.h"

#include "cpu/vectors.h"
#include "math/row.h"

namespace cig {
namespace {

template <int N>
CIG_INLINE VectorOf<float, N> load_floats(const char* address, Dtype dtype) {
  if (dtype == Dtype::float32) return load_unaligned<VectorOf<float, N>>(address);
  const auto halves = load_unaligned<VectorOf<uint16_t, N>>(address);
  return bit_cast<VectorOf<float, N>>(__builtin_convertvector(halves, VectorOf<uint32_t, N>) << 16);
}

// For the few loads that would run past the end of a tensor: `size` bytes, then zeros.
template <int N>
CIG_NOINLINE VectorOf<float, N> load_floats_padded(const char* address, Dtype dtype, int64_t size) {
  char padded[N * sizeof(float)] = {};
  memcpy(padded, address, size);
  return load_floats<N>(padded, dtype);
}

class VectorTeam {
 public:
  template <class Real>
  using Vector = std::conditional_t<kIsSingle<Real>, Floats, Doubles>;
  static constexpr int kMaxPairedMembers = kMaxMembers;

  explicit VectorTeam(const Problem& problem)
      : channels_(problem.channels),
        dtype_(problem.dtype),
        element_size_(problem.dtype == Dtype::float32 ? 4 : 2),
        weights_(problem.weights),
        mean_end_(end_of(problem.mean, problem)),
        log_var_end_(end_of(problem.log_var, problem)) {
    for (int d = 0; weights_ && d < channels_; ++d) has_zero_weight_ |= weights_[d] == 0;
    for (int lane = 0; lane < CIG_LANES; ++lane) {
      const int d = channels_ / CIG_LANES * CIG_LANES + lane;
      tail_weights_[lane] = d >= channels_ ? 0 : weights_ ? weights_[d] : 1;
    }
  }

  template <class Real, class Size, class Visit>
  CIG_INLINE void sweep(Row row, Size size, Visit visit) const {
    using V = Vector<Real>;
    constexpr int N = kLaneCount<V>;
    const int tail_start = channels_ / CIG_LANES * CIG_LANES;
    for (int d = 0; d < channels_; d += N) {
      const int64_t offset = int64_t{d} * element_size_;
      const bool in_tail = d >= tail_start;
      const float* weights = in_tail ? tail_weights_ + (d - tail_start) : weights_ ? weights_ + d : nullptr;
      const V weight =
          weights ? __builtin_convertvector(load_unaligned<VectorOf<float, N>>(weights), V) : splat<V>(1);

      V mean[Size::kCapacity], log_var[Size::kCapacity];
      const auto load_members = [&](auto load) {
        size.template each<V>([&](int k) {
          mean[k] = __builtin_convertvector(load(row.mean + k * row.mean_stride + offset, mean_end_), V);
          log_var[k] =
              __builtin_convertvector(load(row.log_var + k * row.log_var_stride + offset, log_var_end_), V);
        });
      };
      if (in_tail) {
        // A whole vector is read wherever the tensor has one. The lanes beyond the row have weight 0.
        load_members([&](const char* address, const char* end) {
          return end - address >= N * element_size_ ? load_floats<N>(address, dtype_)
                                                    : load_floats_padded<N>(address, dtype_, end - address);
        });
      } else if (dtype_ == Dtype::float32) {
        load_members(
            [](const char* address, const char*) { return load_floats<N>(address, Dtype::float32); });
      } else {
        load_members(
            [](const char* address, const char*) { return load_floats<N>(address, Dtype::bfloat16); });
      }
      if (in_tail || has_zero_weight_) {
        size.template each<V>([&](int k) {
          mean[k] = weight == 0 ? V{} : mean[k];
          log_var[k] = weight == 0 ? V{} : log_var[k];
        });
      }
      visit(mean, log_var, weight);
    }
  }

  template <class V>
  CIG_INLINE RealOf<V> sum(V x) const {
    return fold_lanes(x, [](auto a, auto b) { return a + b; });
  }
  CIG_INLINE double sum(DoublesPair x) const { return sum(x.low + x.high); }
  CIG_INLINE bool anyone(bool flag) const { return flag; }

 private:
  const char* end_of(const Input& input, const Problem& problem) const {
    return input.data + (problem.members - 1) * input.member_stride + (problem.rows - 1) * input.row_stride +
           int64_t{channels_} * element_size_;
  }

  int channels_;
  Dtype dtype_;
  int element_size_;
  const float* weights_;
  const char* mean_end_;
  const char* log_var_end_;
  bool has_zero_weight_ = false;
  float tail_weights_[CIG_LANES];
};

template <Estimator E, class Size>
__attribute__((flatten)) CIG_NOINLINE void score_rows(const Problem problem, int64_t begin, int64_t end) {
  const VectorTeam team(problem);
  for (int64_t index = begin; index < end; ++index) {
    score_row<E>(team, problem, Size{problem.members}, index, true);
  }
}

template <Estimator E>
void score_rows_of_any_size(const Problem& problem, int64_t begin, int64_t end) {
  if (problem.members == 5) return score_rows<E, Members<5, true>>(problem, begin, end);
  score_rows<E, Members<kMaxMembers>>(problem, begin, end);
}

}  // namespace

void cpu::CIG_SCORE_ROWS(const Problem& problem, int64_t begin, int64_t end) {
  switch (problem.estimator) {
    case Estimator::moment:
      return score_rows_of_any_size<Estimator::moment>(problem, begin, end);
    case Estimator::bhattacharyya:
      return score_rows_of_any_size<Estimator::bhattacharyya>(problem, begin, end);
    case Estimator::kl:
      return score_rows_of_any_size<Estimator::kl>(problem, begin, end);
  }
}

}  // namespace cig
