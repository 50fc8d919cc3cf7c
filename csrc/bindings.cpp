// The module `_cig_kernels`. It takes addresses and trusts them: cig_robot.ops checks the tensors first.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

#include "cpu/score.h"
#include "cuda/score.h"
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
        cig::cpu::score(to_problem(fields), kernel, threads, pointer<cig::cpu::RunParallel>(run_parallel));
      },
      py::call_guard<py::gil_scoped_release>());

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
}
