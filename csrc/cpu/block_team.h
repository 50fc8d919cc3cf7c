// Lanes that take one row each from a block of adjacent rows. However short the rows are, no lane idles,
// nothing is summed across lanes, and the steps that finish a row run on whole vectors too.
#pragma once

#include "cpu/transpose.h"
#include "math/row.h"

namespace cig {
namespace {

class BlockTeam {
  static constexpr int kTileVectors = 256;  // Of each input: about what the first-level cache holds.

 public:
  template <class Real>
  using Vector = Block;
  template <class V>
  using PerRow = V;
  static constexpr int kMaxPairedMembers = kMaxMembers;

  BlockTeam(const Problem& problem, int rows)
      : rows_(rows),
        channels_(problem.channels),
        element_size_(element_size(problem.dtype)),
        transpose_(problem.dtype == Dtype::float32 ? transpose<Dtype::float32> : transpose<Dtype::bfloat16>),
        weights_(problem.weights),
        mean_row_stride_(problem.mean.row_stride),
        log_var_row_stride_(problem.log_var.row_stride) {}

  // `row` is the block's first.
  template <class Real, class Size, class Visit>
  CIG_INLINE void sweep(Row row, Size size, Visit visit) const {
    const int members = size.count(), tile_channels = kTileVectors / members / 4 * 4;
    const int64_t mean_share = kBlockRows * mean_row_stride_ / channels_;
    const int64_t log_var_share = kBlockRows * log_var_row_stride_ / channels_;
    Block means[kTileVectors], log_vars[kTileVectors];
    for (int first = 0; first < channels_; first += tile_channels) {
      const int count = lesser(tile_channels, channels_ - first), offset = first * element_size_;
      for (int k = 0; k < members; ++k) {
        transpose_(row.mean + k * row.mean_stride + offset, mean_row_stride_, rows_, count, means + k,
                   members);
        transpose_(row.log_var + k * row.log_var_stride + offset, log_var_row_stride_, rows_, count,
                   log_vars + k, members);
      }
      for (int d = first; d < first + count; ++d) {
        // A tile is read in one burst, so the next block is fetched a share at a time between the arithmetic.
        // Members are a share apart, or their lines would evict each other.
        // Keep this out of a function or lambda of its own: GCC drops a call that only prefetches.
        for (int k = 0; k < members; ++k) {
          __builtin_prefetch(row.mean + k * (row.mean_stride + mean_share) + (channels_ + d) * mean_share);
          __builtin_prefetch(row.log_var + k * (row.log_var_stride + log_var_share) +
                             (channels_ + d) * log_var_share);
        }
        const float weight = weight_of(d);
        if (weight == 0) continue;
        const bool ends_run = (d + 1) % kLongestRun == 0 || d + 1 == channels_ || weight_of(d + 1) != weight;
        visit(means + (d - first) * members, log_vars + (d - first) * members, splat<Block>(weight),
              ends_run);
      }
    }
  }

  template <class V>
  CIG_INLINE V sum(V x) const {
    return x;
  }

 private:
  CIG_INLINE float weight_of(int channel) const { return weights_ ? weights_[channel] : 1; }

  int rows_;
  int channels_;
  int element_size_;
  decltype(&transpose<Dtype::float32>) transpose_;
  const float* weights_;
  int64_t mean_row_stride_;
  int64_t log_var_row_stride_;
};

}  // namespace
}  // namespace cig
