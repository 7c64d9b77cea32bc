# Builds pointops/_C from the CUDA sources as host C++, under the sanitisers. See scripts/emulate_cuda.sh.
cmake_minimum_required(VERSION 3.24)
project(pointops_emulation LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/pointops)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/pointops)
set(csrc ${CMAKE_CURRENT_SOURCE_DIR}/../../csrc)
include_directories(shim ${csrc})
add_compile_options(-Wall -Wno-unknown-pragmas -g1)

# The address sanitiser cannot follow a switch of stacks, so local arrays are left to the bounds check.
add_library(sanitized INTERFACE)
set(sanitizers -fsanitize=address,bounds-strict,alignment,shift-exponent,signed-integer-overflow)
string(APPEND sanitizers ,integer-divide-by-zero,float-cast-overflow)
target_compile_options(sanitized INTERFACE ${sanitizers} -fno-sanitize-recover=all --param=asan-stack=0
                       -fno-sanitize-address-use-after-scope -O2 -ffp-contract=off -fno-math-errno)
target_compile_definitions(sanitized INTERFACE __CUDA_ARCH__=900)

add_library(shim OBJECT shim/cuda_runtime.cpp shim/gpu.cpp)
target_compile_options(shim PRIVATE -O2 -fcf-protection=none)
target_link_options(shim INTERFACE ${sanitizers})

file(GLOB cuda_sources CONFIGURE_DEPENDS ${csrc}/cuda/*.cu)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
add_library(kernels OBJECT ${cuda_sources})
target_compile_options(kernels PRIVATE -include cuda_runtime.h)  # as nvcc does
target_link_libraries(kernels PRIVATE sanitized)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_C NO_EXTRAS ${csrc}/bindings.cpp shim/dispatch.cpp)
file(STRINGS ${csrc}/../pyproject.toml version REGEX "^version = ")
string(REPLACE "version = " "" version ${version})
target_compile_definitions(_C PRIVATE POINTOPS_VERSION=${version} POINTOPS_WHY_NO_CUDA="it is emulated")
target_link_libraries(_C PRIVATE kernels shim)

add_executable(faults faults.cpp)
target_link_libraries(faults PRIVATE sanitized shim)
