# The CUDA library: every kernel and a static CUDA runtime, which src/gpu/library.cpp opens on first use.
#
# TILEWRIGHT_CUDA is ON, OFF, or AUTO: on where nvcc is, if there is also a GPU or the tests are built.
# The environment variable of that name overrides it, which is how it reaches a build by pip.

set(TILEWRIGHT_CUDA AUTO CACHE STRING "Build the CUDA library: ON, OFF or AUTO")
set(wanted "${TILEWRIGHT_CUDA}")
if(NOT "$ENV{TILEWRIGHT_CUDA}" STREQUAL "")
  set(wanted "$ENV{TILEWRIGHT_CUDA}")
endif()
string(TOUPPER "${wanted}" wanted)
if(NOT wanted MATCHES "^(AUTO|ON|OFF|1|0|TRUE|FALSE|YES|NO)$")
  message(FATAL_ERROR "TILEWRIGHT_CUDA must be ON, OFF or AUTO, got '${wanted}'")
endif()

set(cuda_soname ${CMAKE_SHARED_LIBRARY_PREFIX}tilewright_cuda-${PROJECT_VERSION}${CMAKE_SHARED_LIBRARY_SUFFIX})
set(with_cuda OFF)
# /dev/dxg is how a GPU appears under WSL.
if(wanted STREQUAL "AUTO" AND (TILEWRIGHT_SANITIZE OR NOT (TILEWRIGHT_TESTS OR EXISTS /dev/nvidiactl OR EXISTS /dev/dxg)))
  set(wanted OFF)
endif()
if(wanted)
  find_program(TILEWRIGHT_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
  if(DEFINED ENV{CUDAHOSTCXX})
    set(CMAKE_CUDA_HOST_COMPILER $ENV{CUDAHOSTCXX})
  elseif(NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  # A toolkit that is too old, or that refuses the host's compiler, must not fail a plain install.
  set(unfit "nvcc was not found: put it on the PATH, or name it in CUDACXX")
  if(TILEWRIGHT_NVCC)
    execute_process(COMMAND ${TILEWRIGHT_NVCC} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20 -E
      ${CMAKE_CURRENT_LIST_DIR}/probe.cu OUTPUT_QUIET ERROR_VARIABLE unfit RESULT_VARIABLE status)
    string(COMPARE EQUAL "${status}" 0 with_cuda)
  endif()
  if(NOT with_cuda AND wanted STREQUAL "AUTO")
    message(STATUS "Leaving out the CUDA library: ${unfit}")
  elseif(NOT with_cuda)
    message(FATAL_ERROR "TILEWRIGHT_CUDA is ON, but ${unfit}")
  endif()
endif()

if(with_cuda)
  set(CMAKE_CUDA_COMPILER ${TILEWRIGHT_NVCC})
  # Machine code up to sm_90, and PTX that the driver compiles for later cards. Each architecture
  # takes minutes, so the tests make do with the first.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
    if(TILEWRIGHT_TESTS)
      set(CMAKE_CUDA_ARCHITECTURES 80)
    endif()
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # linked by name, below
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  # CMake knows these only from 3.25.2 on.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  find_package(CUDAToolkit REQUIRED)
  list(APPEND CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/src)
endif()

# An object library of .cu files, and of .cpp files that need CUDA's headers. Beside each object it
# keeps what ptxas said of its registers.
function(tilewright_cuda_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_FMA" "" "SOURCES")
  add_library(${target} OBJECT ${arg_SOURCES})
  tilewright_configure(${target})
  tilewright_unite(${target})
  set(flags --expt-relaxed-constexpr -Xptxas=-v -Xcompiler=-Wall,-Wextra)
  if(arg_NO_FMA)
    list(APPEND flags --fmad=false)
  endif()
  if(TILEWRIGHT_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  set_target_properties(${target} PROPERTIES CUDA_COMPILER_LAUNCHER
    "${PROJECT_SOURCE_DIR}/cmake/keep-ptxas-report.sh;${CMAKE_CXX_COMPILER_LAUNCHER}")
endfunction()

# A shared library that takes what it needs of the main one, and keeps that copy to itself.
function(tilewright_kernel_library target)
  add_library(${target} SHARED ${ARGN})
  tilewright_configure(${target})
  target_link_libraries(${target} PRIVATE tilewright)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed
    $<$<NOT:$<BOOL:${TILEWRIGHT_SANITIZE}>>:LINKER:--no-undefined>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# Registers the kernels of one operator: `cuda_<name>` here, and `emulated_<name>` in tests/gpu.
# NO_FMA keeps nvcc from fusing a * b + c, for results that must have the CPU's bits.
function(tilewright_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_FMA" "" "SOURCES")
  list(TRANSFORM arg_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(GLOBAL APPEND PROPERTY tilewright_kernels ${name})
  set_property(GLOBAL PROPERTY tilewright_${name}_kernels ${arg_SOURCES})
  if(with_cuda)
    tilewright_cuda_objects(cuda_${name} ${ARGN})
    target_link_libraries(tilewright_cuda PRIVATE cuda_${name})
  endif()
endfunction()
