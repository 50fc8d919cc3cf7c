#include "cpu/perceptron.h"

#include "cpu/matrix.h"

namespace cig::cpu {

// Some of one member's rows.
struct Perceptrons::Part {
  int64_t index, member, begin, end;
  const float* weights;
  Matrix kept;
};

Perceptrons::Perceptrons(std::vector<int> widths, int shaping, const Kernel& kernel)
    : shaping_(shaping), multiply_(kernel.multiply) {
  int column = 0;
  int64_t begin = 0;
  for (size_t at = 0; at + 1 < widths.size(); ++at) {
    const int64_t end = begin + int64_t{widths[at] + 1} * widths[at + 1];
    layers_.push_back({widths[at], widths[at + 1], column, begin, end});
    // Transposed, the inputs and their 1 are read in whole tiles of rows.
    column += round_up(round_up(widths[at] + 1, kTileRows), kTileColumns);
    begin = end;
  }
  stride_ = stride_for(column);
}

int64_t Perceptrons::kept_size(int64_t rows) const { return round_up(rows, kTileRows) * stride_; }

int Perceptrons::parts(int64_t rows, int threads) const { return parts_for(rows, weight_count(), threads); }

// The split depends only on the number of threads, so the sums of gradients are the same on every run.
template <class Task>
void Perceptrons::for_each_part(const Batch& batch, Threads threads, const Task& task) const {
  const int count = parts(batch.rows, threads.count);
  threads.count = parts_for(batch.members * batch.rows, weight_count(), 2) > 1 ? threads.count : 1;
  auto start = [&](int part) { return std::min(round_up(batch.rows * part / count, kTileRows), batch.rows); };
  threads.share(int64_t{count} * batch.members, [&](int64_t index) {
    const int64_t member = index % batch.members, part = index / batch.members;
    float* kept = batch.kept ? batch.kept + member * kept_size(batch.rows) : nullptr;
    task(Part{index,
              member,
              start(part),
              start(part + 1),
              batch.weights + member * weight_count(),
              {kept, stride_}});
  });
}

void Perceptrons::forward(const Batch& batch, const float* inputs, bool shared, float* outputs,
                          Threads threads) const {
  const int input_count = layers_.front().inputs, output_count = layers_.back().outputs;
  for_each_part(batch, threads, [&](const Part& part) {
    Scratch scratch;
    const Matrix passing = scratch.take(kChunkRows, stride_), last = scratch.take(kChunkRows, output_count);
    std::vector<Matrix> weights;
    for (const Layer& layer : layers_) {
      weights.push_back(scratch.take(layer.inputs + 1, layer.outputs));
      weights.back().read(part.weights + layer.begin, layer.inputs + 1, layer.outputs);
    }
    for (int64_t first = part.begin; first < part.end; first += kChunkRows) {
      const int rows = std::min<int64_t>(kChunkRows, part.end - first);
      const int64_t row = part.member * batch.rows + first;
      const Matrix activations = batch.kept ? part.kept.from(first, 0) : passing;
      activations.read(inputs + (shared ? first : row) * input_count, rows, input_count);
      for (size_t at = 0; at < layers_.size(); ++at) {
        const Layer& layer = layers_[at];
        const bool hidden = at + 1 < layers_.size();
        const Matrix in = activations.from(0, layer.column);
        const Matrix out = hidden ? activations.from(0, layers_[at + 1].column) : last;
        constexpr float kTail[kTileRows] = {1};
        const int tail = round_up(layer.inputs + 1, kTileRows) - layer.inputs;
        for (int r = 0; r < round_up(rows, kTileRows); ++r) std::copy_n(kTail, tail, in[r] + layer.inputs);
        multiply_({rows, layer.outputs, layer.inputs + 1, in.data, in.stride, 1, weights[at].data,
                   weights[at].stride, out.data, out.stride, hidden ? Finish::rectify : Finish::store});
      }
      last.write(outputs + row * output_count, rows, output_count);
    }
  });
}

void Perceptrons::backward(const Batch& batch, const float* output_gradients, float* weight_gradients,
                           float* input_gradients, Threads threads) const {
  const int input_count = layers_.front().inputs, output_count = layers_.back().outputs;
  auto passed_back = [&](size_t at) { return at + 1 < layers_.size() ? layers_[at].outputs : shaping_; };
  for_each_part(batch, threads, [&](const Part& part) {
    Scratch scratch;
    const Matrix errors = scratch.take(kChunkRows, stride_), last = scratch.take(kChunkRows, output_count);
    std::vector<Matrix> sums, transposed;
    for (size_t at = 0; at < layers_.size(); ++at) {
      const Layer& layer = layers_[at];
      sums.push_back(scratch.take(layer.inputs + 1, layer.outputs));
      transposed.push_back(scratch.take(passed_back(at), layer.inputs));
      if (at == 0 && !input_gradients) continue;
      transposed[at].read_transposed(part.weights + layer.begin, layer.outputs, passed_back(at),
                                     layer.inputs);
    }
    for (int64_t first = part.begin; first < part.end; first += kChunkRows) {
      const int rows = std::min<int64_t>(kChunkRows, part.end - first);
      const int64_t row = part.member * batch.rows + first;
      last.read(output_gradients + row * output_count, rows, output_count);
      Matrix after = last;
      for (size_t at = layers_.size(); at-- > 0;) {
        const Layer& layer = layers_[at];
        const Matrix in = part.kept.from(first, layer.column), before = errors.from(0, layer.column);
        multiply_({layer.inputs + 1, layer.outputs, rows, in.data, 1, in.stride, after.data, after.stride,
                   sums[at].data, sums[at].stride, first == part.begin ? Finish::store : Finish::add});
        if (at == 0 && !input_gradients) break;
        multiply_({rows, layer.inputs, passed_back(at), after.data, after.stride, 1, transposed[at].data,
                   transposed[at].stride, before.data, before.stride, at ? Finish::gate : Finish::store,
                   in.data});
        after = before;
      }
      if (input_gradients) errors.write(input_gradients + row * input_count, rows, input_count);
    }
    for (size_t at = 0; at < layers_.size(); ++at) {
      const Layer& layer = layers_[at];
      sums[at].write(weight_gradients + part.index * weight_count() + layer.begin, layer.inputs + 1,
                     layer.outputs);
    }
  });
}

}  // namespace cig::cpu
