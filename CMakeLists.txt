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
Python_add_library(_cig_kernels MODULE WITH_SOABI
  csrc/bindings.cpp csrc/cpu/dispatch.cpp csrc/cpu/nearest.cpp csrc/cpu/perceptron.cpp csrc/cpu/scatter.cpp csrc/cpu/score.cpp)
target_link_libraries(_cig_kernels PRIVATE pybind11::headers)
install(TARGETS _cig_kernels LIBRARY DESTINATION .)

include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mmove-max=256 CIG_HAS_MOVE_MAX)

function(add_cpu_kernel name lanes)
  add_library(rows_${name} OBJECT csrc/cpu/product.cpp csrc/cpu/rows.cpp)
  target_compile_definitions(rows_${name} PRIVATE
    CIG_LANES=${lanes} CIG_MULTIPLY=multiply_${name} CIG_SCORE_ROWS=score_rows_${name})
  # Never -ffast-math: the formulas depend on NaN and on the order of their operations.
  target_compile_options(rows_${name} PRIVATE -ffp-contract=fast -fno-trapping-math -Wno-psabi ${ARGN})
  # GCC copies a structure of vectors 16 bytes at a time, and a load of a whole register then waits for the pieces.
  if(CIG_HAS_MOVE_MAX)
    math(EXPR bits "32 * ${lanes}")
    target_compile_options(rows_${name} PRIVATE -mmove-max=${bits} -mstore-max=${bits})
  endif()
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

# Look for the program, not for a compiler that works: a broken toolkit must fail the build.
if(NOT CIG_CUDA STREQUAL "OFF" AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(CIG_CUDA STREQUAL "OFF" OR NOT (CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX}))
  if(CIG_CUDA STREQUAL "ON")
    message(FATAL_ERROR "CIG_CUDA is ON, but nvcc was not found. Put it on the PATH or set CUDACXX.")
  endif()
  message(STATUS "Building without the CUDA kernels (CIG_CUDA=${CIG_CUDA})")
  return()
endif()

set(CIG_CUDA_ARCHITECTURES "" CACHE STRING "As CMAKE_CUDA_ARCHITECTURES; empty for the common cards plus PTX")
enable_language(CUDA)
set(architectures ${CIG_CUDA_ARCHITECTURES})
if(NOT architectures)
  # Machine code runs on later cards of the same major version. The PTX of 90 serves all newer ones.
  set(architectures 75-real 80-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    list(PREPEND architectures 70-real)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
endif()
message(STATUS "Building the CUDA kernels for ${architectures}")

# Their own targets, without Python's and pybind11's paths, so that a compiler cache serves them to every build.
function(add_cuda_kernel name source architectures)
  add_library(${name} OBJECT ${source})
  set_target_properties(${name} _cig_kernels PROPERTIES
    CUDA_ARCHITECTURES "${architectures}" CUDA_RUNTIME_LIBRARY Static CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  # With denormals flushed, the reciprocal and the logarithm are one instruction each.
  target_compile_options(${name} PRIVATE --ftz=true --threads=0 --expt-relaxed-constexpr)
  target_link_libraries(_cig_kernels PRIVATE ${name})
endfunction()

# Its matrix instructions exist on Hopper alone.
if(architectures MATCHES "(^|;)(90|all|native)" AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
  add_cuda_kernel(ensemble_hopper csrc/hopper/ensemble.cu 90a-real)
  target_compile_definitions(_cig_kernels PRIVATE CIG_WITH_HOPPER)
endif()
add_cuda_kernel(score_cuda csrc/cuda/score.cu "${architectures}")

list(TRANSFORM architectures REPLACE "^([0-9]+)$" "sm_\\1 compute_\\1")
list(TRANSFORM architectures REPLACE "^(.+)-real$" "sm_\\1")
list(TRANSFORM architectures REPLACE "^(.+)-virtual$" "compute_\\1")
list(JOIN architectures " " architectures)
set_source_files_properties(csrc/bindings.cpp PROPERTIES COMPILE_DEFINITIONS
  "CIG_CUDA_VERSION=\"${CMAKE_CUDA_COMPILER_VERSION}\";CIG_CUDA_ARCHITECTURES=\"${architectures}\"")
