// The module `_cig_kernels`. It takes addresses and trusts them: cig_robot.ops checks the tensors first.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

#include "cpu/nearest.h"
#include "cpu/perceptron.h"
#include "cpu/scatter.h"
#include "cpu/score.h"
#include "cuda/score.h"
#include "hopper/ensemble.h"
#include "problem.h"

namespace py = pybind11;

namespace {

template <class T>
T* pointer(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

// The fields of a Problem in order, as cig_robot/ops/native.py lists them.
using Fields =
    std::tuple<uintptr_t, int64_t, int64_t, uintptr_t, int64_t, int64_t, int, int64_t, int, int, int, double,
               uintptr_t, uintptr_t, double, uintptr_t, uintptr_t, uintptr_t, uintptr_t>;

cig::Problem to_problem(const Fields& fields) {
  const auto& [mean, mean_member_stride, mean_row_stride, log_var, log_var_member_stride, log_var_row_stride,
               members, rows, channels, dtype, estimator, alpha, alpha_float32, alpha_float64, resolution,
               weights, competence, extra_novelty, out] = fields;
  return {{pointer<char>(mean), mean_member_stride, mean_row_stride},
          {pointer<char>(log_var), log_var_member_stride, log_var_row_stride},
          members,
          rows,
          channels,
          static_cast<cig::Dtype>(dtype),
          static_cast<cig::Estimator>(estimator),
          alpha,
          pointer<float>(alpha_float32),
          pointer<double>(alpha_float64),
          resolution,
          pointer<float>(weights),
          pointer<float>(competence),
          pointer<float>(extra_novelty),
          pointer<float>(out)};
}

using Pool = std::tuple<int, uintptr_t>;

cig::cpu::Threads to_threads(const Pool& pool) {
  return {std::get<0>(pool), pointer<cig::cpu::RunParallel>(std::get<1>(pool))};
}

using cig::cpu::Perceptrons;
using BatchFields = std::tuple<int, int64_t, uintptr_t, uintptr_t>;

Perceptrons::Batch to_batch(const BatchFields& fields) {
  const auto& [members, rows, weights, kept] = fields;
  return {members, rows, pointer<float>(weights), pointer<float>(kept)};
}

void bind_perceptrons(py::module_& module) {
  py::class_<Perceptrons>(module, "Perceptrons")
      .def(py::init([](const std::vector<int>& widths, int shaping, const std::string& kernel) {
        return Perceptrons(widths, shaping, cig::cpu::find_kernel(kernel));
      }))
      .def("kept_size", &Perceptrons::kept_size)
      .def("parts", &Perceptrons::parts)
      .def(
          "forward",
          [](const Perceptrons& self, const BatchFields& batch, uintptr_t inputs, bool shared,
             uintptr_t outputs, const Pool& pool) {
            self.forward(to_batch(batch), pointer<float>(inputs), shared, pointer<float>(outputs),
                         to_threads(pool));
          },
          py::call_guard<py::gil_scoped_release>())
      .def(
          "backward",
          [](const Perceptrons& self, const BatchFields& batch, uintptr_t of_outputs, uintptr_t of_weights,
             uintptr_t of_inputs, const Pool& pool) {
            self.backward(to_batch(batch), pointer<float>(of_outputs), pointer<float>(of_weights),
                          pointer<float>(of_inputs), to_threads(pool));
          },
          py::call_guard<py::gil_scoped_release>());
}

}  // namespace

PYBIND11_MODULE(_cig_kernels, module) {
  module.doc() = "Native kernels of cig_robot.ops. Call them through that package.";
  module.attr("MAX_MEMBERS") = cig::kMaxMembers;

  py::dict cpu_kernels;
  for (const auto& kernel : cig::cpu::kernels()) cpu_kernels[kernel.name.c_str()] = kernel.usable;
  module.attr("CPU_KERNELS") = cpu_kernels;

  module.def(
      "score_cpu",
      [](const Fields& fields, const std::string& kernel, int threads, uintptr_t run_parallel) {
        cig::cpu::score(to_problem(fields), cig::cpu::find_kernel(kernel),
                        to_threads({threads, run_parallel}));
      },
      py::call_guard<py::gil_scoped_release>());

  module.def(
      "nearest",
      [](int64_t rows, int64_t count, int width, int rank, uintptr_t queries, uintptr_t points,
         uintptr_t found, const std::string& kernel, const Pool& pool) {
        cig::cpu::nearest({rows, count, width, rank, pointer<float>(queries), pointer<float>(points),
                           pointer<int64_t>(found)},
                          cig::cpu::find_kernel(kernel), to_threads(pool));
      },
      py::call_guard<py::gil_scoped_release>());

  module.def(
      "scatter",
      [](int64_t rows, int blocks, int width, uintptr_t values, uintptr_t valid, uintptr_t mean,
         uintptr_t scatter, const std::string& kernel, const Pool& pool) {
        cig::cpu::scatter({rows, blocks, width, pointer<float>(values), pointer<bool>(valid),
                           pointer<double>(mean), pointer<double>(scatter)},
                          cig::cpu::find_kernel(kernel), to_threads(pool));
      },
      py::call_guard<py::gil_scoped_release>());

  bind_perceptrons(module);

#ifdef CIG_CUDA_VERSION
  module.attr("CUDA_VERSION") = CIG_CUDA_VERSION;
  module.attr("CUDA_ARCHITECTURES") = CIG_CUDA_ARCHITECTURES;
  module.def("cuda_runs_on", cig::cuda::runs_on);
  module.def(
      "score_cuda",
      [](const Fields& fields, int device, uintptr_t stream) {
        cig::cuda::score(to_problem(fields), device, pointer<void>(stream));
      },
      py::call_guard<py::gil_scoped_release>());
#else
  module.attr("CUDA_VERSION") = py::none();
  module.attr("CUDA_ARCHITECTURES") = "";
#endif

#ifdef CIG_WITH_HOPPER
  module.attr("WITH_HOPPER") = true;
  module.def("hopper_runs_on", cig::hopper::runs_on);
  module.def("ensemble_scratch_bytes", cig::hopper::scratch_bytes);
  module.def(
      "score_ensemble",
      [](const std::tuple<std::vector<int>, float, uintptr_t, uintptr_t, uintptr_t, uintptr_t>& ensemble,
         const Fields& fields, int device, uintptr_t stream) {
        const auto& [widths, max_log_var, inputs, weights, scratch, forecast] = ensemble;
        cig::hopper::score({widths, max_log_var, pointer<float>(inputs), pointer<float>(weights),
                            pointer<void>(scratch), pointer<float>(forecast)},
                           to_problem(fields), device, pointer<void>(stream));
      },
      py::call_guard<py::gil_scoped_release>());
#else
  module.attr("WITH_HOPPER") = false;
#endif
}
