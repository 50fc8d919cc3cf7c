// The part of the CUDA back end that needs a card: the launch itself.
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "cuda/plan.h"
#include "cuda/score.h"

namespace cig {
namespace {

template <class Kernel>
__global__ void __launch_bounds__(kBlockSize, Kernel::kMinBlocks) score_kernel(const Launch launch) {
  Kernel::run_thread(launch);
}

struct StartOnStream {
  cudaStream_t stream;

  template <class Kernel>
  void operator()(Kernel, const Launch& launch, unsigned blocks) const {
    score_kernel<Kernel><<<blocks, kBlockSize, 0, stream>>>(launch);
  }
};

// Built for the same architectures as the kernels, to ask the driver about.
__global__ void probe_kernel() {}

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw std::runtime_error(std::string("CUDA failed to ") + action + ": " + cudaGetErrorString(status));
}

class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "find the current device");
    if (previous_ != device_) check(cudaSetDevice(device_), "select the device");
  }
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace

void cuda::score(const Problem& problem, int device, void* stream) {
  const DeviceGuard guard(device);
  plan(problem, StartOnStream{static_cast<cudaStream_t>(stream)});
  check(cudaGetLastError(), "launch the score kernel");
}

bool cuda::runs_on(int device) {
  int devices = 0;
  cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess) {
    const DeviceGuard guard(device);
    cudaFuncAttributes attributes;
    status = cudaFuncGetAttributes(&attributes, probe_kernel);
  }
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorNoDevice:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
      cudaGetLastError();
      return false;
    default:
      check(status, "load the kernels");
      return true;
  }
}

}  // namespace cig
