// Perceptrons on the CPU. A few rows at a time pass through every layer, so they never leave the cache.
#pragma once

#include <vector>

#include "cpu/dispatch.h"

namespace cig::cpu {

// Every array is float32 and contiguous.
class Perceptrons {
 public:
  // `widths` runs from the inputs to the outputs. Only the first `shaping` outputs train the hidden layers.
  Perceptrons(std::vector<int> widths, int shaping, const Kernel& kernel);

  struct Batch {
    int members;
    int64_t rows;
    // [members, weight_count]: for each layer, a row of weights for each input and then one of biases.
    const float* weights;
    // [members, kept_size]: the activations, from forward to backward. Forward alone needs none.
    float* kept;
  };

  int64_t weight_count() const { return layers_.back().end; }
  int64_t kept_size(int64_t rows) const;
  // The pieces into which each member's rows are split among threads.
  int parts(int64_t rows, int threads) const;

  // From [members, rows, inputs], or from [rows, inputs] if `shared`, to [members, rows, outputs].
  void forward(const Batch& batch, const float* inputs, bool shared, float* outputs, Threads threads) const;

  // `weight_gradients` is [parts, members, weight_count], to be summed. `input_gradients` may be null.
  void backward(const Batch& batch, const float* output_gradients, float* weight_gradients,
                float* input_gradients, Threads threads) const;

 private:
  struct Layer {
    int inputs, outputs;
    int column;          // Where its inputs start, in a row of activations. A 1 follows them, for the bias.
    int64_t begin, end;  // Of its weights.
  };
  struct Part;

  template <class Task>
  void for_each_part(const Batch& batch, Threads threads, const Task& task) const;

  std::vector<Layer> layers_;
  int shaping_;
  int stride_;  // Of a row of activations.
  Multiply* multiply_;
};

}  // namespace cig::cpu
