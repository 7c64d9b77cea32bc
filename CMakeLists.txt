cmake_minimum_required(VERSION 3.24)
if(CMAKE_HOST_WIN32 OR POINTOPS_ZIG_TARGET)
  include(toolchain/zig.cmake)
endif()
project(pointops LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(csrc)
# No compiler-chosen FMA: distances must round the same way on every target.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>")

option(POINTOPS_AVX512 "On x86, build the AVX-512 kernels too" ON)
option(POINTOPS_SANITIZE "Build with the address and undefined-behaviour sanitisers" OFF)
if(POINTOPS_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize};-O1;-g1>")
  add_link_options(${sanitize})
endif()

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
# NO_EXTRAS keeps link-time optimisation off, which could mix the targets' code.
pybind11_add_module(_C NO_EXTRAS csrc/bindings.cpp csrc/cpu/dispatch.cpp csrc/cpu/platform.cpp csrc/cpu/runtime.cpp)
target_compile_definitions(_C PRIVATE POINTOPS_VERSION="${SKBUILD_PROJECT_VERSION}")
install(TARGETS _C DESTINATION pointops)

function(add_cpu_target isa)
  set(sources backend chamfer fps gather group interpolate search search_backward tree tube_aggregate)
  list(APPEND sources drop_self forest normals radius_query screen voxelize walk)
  list(APPEND sources blend_columns manhattan)
  list(TRANSFORM sources REPLACE ".+" "csrc/cpu/\\0.cpp")
  add_library(${isa} OBJECT ${sources})
  target_compile_definitions(${isa} PRIVATE POINTOPS_ISA=${isa})
  target_compile_options(${isa} PRIVATE ${ARGN})
  target_link_libraries(_C PRIVATE ${isa})
endfunction()

# Narrowest first. Each target has its own namespace, but inline code from outside it (the standard library's,
# say) is emitted by every target that uses it, and the linker keeps the first copy.
add_cpu_target(baseline)
# The compiler's target counts, which under Rosetta or on Windows for Arm is not the machine's.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" POINTOPS_X86_64)
if(POINTOPS_X86_64)
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  add_cpu_target(avx2 ${avx2})
  if(POINTOPS_AVX512)
    add_cpu_target(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
    set_property(SOURCE csrc/cpu/dispatch.cpp APPEND PROPERTY COMPILE_DEFINITIONS POINTOPS_WITH_AVX512)
  endif()
endif()

include(csrc/cuda/cuda.cmake)
