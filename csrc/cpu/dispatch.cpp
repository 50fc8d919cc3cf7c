#include "cpu/dispatch.h"

#include <stdexcept>

namespace cig::cpu {

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> built = {
#ifdef CIG_WITH_X86
      {"avx512", score_rows_avx512, multiply_avx512,
       __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")},
      {"avx2", score_rows_avx2, multiply_avx2,
       __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#endif
      {"baseline", score_rows_baseline, multiply_baseline, true},
  };
  return built;
}

const Kernel& find_kernel(const std::string& name) {
  for (const Kernel& kernel : kernels()) {
    if (kernel.name == name && kernel.usable) return kernel;
  }
  throw std::invalid_argument("no CPU kernel named '" + name + "' runs on this processor");
}

}  // namespace cig::cpu
