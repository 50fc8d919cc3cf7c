// One call of `score`, as plain data that every back end reads.
#pragma once

#include <cstdint>

namespace cig {

constexpr int kMaxMembers = 32;

enum class Estimator : int { moment, bhattacharyya, kl };
enum class Dtype : int { float32, bfloat16, float16 };

static constexpr int element_size(Dtype dtype) { return dtype == Dtype::float32 ? 4 : 2; }

// A [members, rows, channels] tensor whose channels are adjacent. Strides count bytes.
struct Input {
  const char* data;
  int64_t member_stride;
  int64_t row_stride;
};

struct Problem {
  Input mean;
  Input log_var;
  int members;
  int64_t rows;
  int channels;
  Dtype dtype;
  Estimator estimator;
  double alpha;  // Used where both pointers below are null.
  const float* alpha_float32;
  const double* alpha_float64;
  double resolution;
  const float* weights;        // [channels], or null for ones
  const float* competence;     // [rows], or null for ones
  const float* extra_novelty;  // [rows], or null for zeros
  float* out;                  // [4, rows]: novelty, entropy, gate, reward
};

}  // namespace cig
