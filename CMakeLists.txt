cmake_minimum_required(VERSION 3.24)
project(cig_kernels LANGUAGES CXX)

set(CIG_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")
if(NOT CIG_CUDA MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "CIG_CUDA must be AUTO, ON or OFF, not '${CIG_CUDA}'")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(csrc)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# The module is top-level, so a checkout's cig_robot/ folder cannot hide it.
Python_add_library(_cig_kernels MODULE WITH_SOABI csrc/bindings.cpp csrc/cpu/score.cpp)
target_link_libraries(_cig_kernels PRIVATE pybind11::headers)
install(TARGETS _cig_kernels LIBRARY DESTINATION .)

function(add_cpu_kernel name lanes)
  add_library(rows_${name} OBJECT csrc/cpu/rows.cpp)
  target_compile_definitions(rows_${name} PRIVATE CIG_LANES=${lanes} CIG_SCORE_ROWS=score_rows_${name})
  # Never -ffast-math: the formulas depend on NaN and on the order of their operations.
  target_compile_options(rows_${name} PRIVATE -ffp-contract=fast -fno-trapping-math -Wno-psabi ${ARGN})
  target_link_libraries(_cig_kernels PRIVATE rows_${name})
endfunction()

add_cpu_kernel(baseline 4)
# Asking the compiler, not the host, gives the right answer when cross-compiling.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" CIG_TARGET_IS_X86)
if(CIG_TARGET_IS_X86)
  add_cpu_kernel(avx2 8 -mavx2 -mfma)
  add_cpu_kernel(avx512 16 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  target_compile_definitions(_cig_kernels PRIVATE CIG_WITH_X86)
endif()
