# Kernels run as C++ in the emulator, and the same tests run on a GPU where there is one.
# Tests labelled `cuda` are those of `make test-cuda`; `make test` leaves out the `slow` ones.

set(tests ${PROJECT_SOURCE_DIR}/tests)
set(emulator ${tests}/support/emulator)
set(skipped 77)

# An object library that sees the emulator's gpu/instructions.cuh. Every access is a call, so more
# optimisation would gain little.
function(tilewright_emulated_objects target)
  add_library(${target} OBJECT ${ARGN})
  tilewright_configure_cases(${target} AS_CPP WHOLE)
  target_include_directories(${target} BEFORE PRIVATE ${emulator})
  target_compile_options(${target} PRIVATE -Wno-unknown-pragmas)  # of `#pragma unroll`
endfunction()

# The emulator, with gpu::Runtime. It is shared, so that a process has one however many of its
# parts have kernels.
tilewright_emulated_objects(emulated_put ${PROJECT_SOURCE_DIR}/src/gpu/put.cu)
tilewright_emulated_objects(emulated_blas ${emulator}/blas.cu)
tilewright_kernel_library(tilewright_emulator
  ${emulator}/accesses.cpp
  ${emulator}/allocation.cpp
  ${emulator}/block.cpp
  ${emulator}/counters.cpp
  ${emulator}/fibre.cpp
  ${emulator}/queue.cpp
  ${emulator}/runtime.cpp
  ${emulator}/shared_memory.cpp
  ${emulator}/warp_instructions.cpp)
tilewright_compile_quickly(tilewright_emulator 2)
target_include_directories(tilewright_emulator PRIVATE ${tests})
target_link_libraries(tilewright_emulator PRIVATE emulated_blas emulated_put)
target_link_options(tilewright_emulator PRIVATE LINKER:-Bsymbolic-functions)
target_compile_definitions(tilewright_emulator PRIVATE $<$<BOOL:${TILEWRIGHT_SANITIZE}>:TILEWRIGHT_SANITIZED>)

# The CUDA library's twin, for TILEWRIGHT_CUDA_LIBRARY.
tilewright_kernel_library(tilewright_emulated $<TARGET_OBJECTS:emulated_put> ${emulator}/for_python.cpp)
target_include_directories(tilewright_emulated PRIVATE ${tests})
target_link_libraries(tilewright_emulated PRIVATE tilewright_emulator)

function(tilewright_spill_test name)
  if(with_cuda)
    add_test(NAME spills_${name} COMMAND_EXPAND_LISTS COMMAND ${tests}/gpu/check_spills.sh
      ${tests}/gpu/allowed_spills.txt $<TARGET_OBJECTS:cuda_${name}>)
    set_tests_properties(spills_${name} PROPERTIES LABELS cuda)
  endif()
endfunction()

tilewright_spill_test(runtime)
get_property(all_kernels GLOBAL PROPERTY tilewright_kernels)
foreach(name IN LISTS all_kernels)
  get_property(sources GLOBAL PROPERTY tilewright_${name}_kernels)
  tilewright_emulated_objects(emulated_${name} ${sources})
  target_link_libraries(tilewright_emulated PRIVATE emulated_${name})
  tilewright_spill_test(${name})
endforeach()

add_library(gpu_test_support OBJECT main.cpp ../support/gpu_memory.cpp ../support/mirror.cpp)
tilewright_configure_cases(gpu_test_support WHOLE)
target_compile_definitions(gpu_test_support PRIVATE TILEWRIGHT_SKIPPED=${skipped})
target_link_libraries(gpu_test_support PUBLIC GTest::gtest)
set(support gpu_test_support test_support tilewright_references tilewright)

function(tilewright_add_gpu_test name labels order)
  add_test(NAME ${name} COMMAND ${ARGN} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${labels}"
    ENVIRONMENT "OMP_WAIT_POLICY=passive;TILEWRIGHT_EMULATOR_ORDER=${order}")
endfunction()

# Makes `emulated_<name>_tests`, which links only the KERNELS that it names, and `cuda_<name>_tests`,
# which opens the CUDA library. Both have the SOURCES, and the first has the EMULATED ones too.
# Paths start at tests/, and a test with kernels of its own is a .cu file.
function(tilewright_gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "KERNELS;SOURCES;EMULATED")
  list(TRANSFORM arg_KERNELS PREPEND emulated_)
  list(TRANSFORM arg_SOURCES PREPEND ${tests}/)
  list(TRANSFORM arg_EMULATED PREPEND ${tests}/)
  set(device_sources ${arg_SOURCES})
  list(FILTER device_sources INCLUDE REGEX "\\.cu$")
  list(FILTER arg_SOURCES EXCLUDE REGEX "\\.cu$")
  set(common ${support})
  if(arg_SOURCES)
    add_library(gpu_${name}_cases OBJECT ${arg_SOURCES})
    tilewright_configure_cases(gpu_${name}_cases WHOLE)
    target_link_libraries(gpu_${name}_cases PRIVATE GTest::gtest OpenMP::OpenMP_CXX)
    list(PREPEND common gpu_${name}_cases)
  endif()

  set(program emulated_${name}_tests)
  add_executable(${program})
  if(device_sources OR arg_EMULATED)
    tilewright_emulated_objects(emulated_${name}_cases ${device_sources} ${arg_EMULATED})
    target_link_libraries(emulated_${name}_cases PRIVATE GTest::gtest)
    target_link_libraries(${program} PRIVATE emulated_${name}_cases)
  endif()
  target_link_libraries(${program} PRIVATE ${arg_KERNELS} ${common} tilewright_emulator)
  # Entry points are found by name, so the linker sees no use of them or of the emulator.
  target_link_options(${program} PRIVATE LINKER:--export-dynamic-symbol=tilewright_cuda_*
    LINKER:--no-as-needed)
  tilewright_add_gpu_test(emulated_${name} "" forward ${program} --gtest_filter=-*Large*)
  foreach(order forward reversed)
    tilewright_add_gpu_test(emulated_${name}_${order} "cuda;slow" ${order} ${program})
  endforeach()

  if(with_cuda)
    set(program cuda_${name}_tests)
    add_executable(${program})
    if(device_sources)
      tilewright_cuda_objects(cuda_${name}_cases SOURCES ${device_sources})
      target_include_directories(cuda_${name}_cases PRIVATE ${tests})
      target_link_libraries(${program} PRIVATE cuda_${name}_cases CUDA::cudart_static)
    endif()
    target_link_libraries(${program} PRIVATE ${common})
    set_target_properties(${program} PROPERTIES LINKER_LANGUAGE CXX)
    tilewright_add_gpu_test(cuda_${name} cuda forward ${program})
    set_tests_properties(cuda_${name} PROPERTIES SKIP_RETURN_CODE ${skipped})
    add_dependencies(${program} tilewright_cuda)
  endif()
endfunction()

add_executable(library_tests library_test.cpp)
tilewright_configure_cases(library_tests)
target_compile_definitions(library_tests PRIVATE TILEWRIGHT_EMULATED_LIBRARY="$<TARGET_FILE:tilewright_emulated>")
target_link_libraries(library_tests PRIVATE test_support tilewright GTest::gtest_main)
add_dependencies(library_tests tilewright_emulated)
tilewright_add_gpu_test(library cuda forward library_tests)

if(with_cuda)
  tilewright_cuda_objects(cuda_planted SOURCES spilling.cu)
  # It must be refused, and then pass once it is allowed.
  file(CONFIGURE OUTPUT planted_spills.txt CONTENT "9999 ^test::spill\n")
  add_test(NAME spills_planted COMMAND sh -c "! \"$0\" \"$1\" \"$2\" && \"$0\" planted_spills.txt \"$2\""
    ${tests}/gpu/check_spills.sh ${tests}/gpu/allowed_spills.txt $<TARGET_OBJECTS:cuda_planted>)
  set_tests_properties(spills_planted PROPERTIES LABELS cuda)
endif()

tilewright_gpu_test(base
  SOURCES gpu/blas_test.cpp gpu/call_test.cpp gpu/instructions_test.cu gpu/tiles_test.cu
  EMULATED gpu/counters_test.cpp gpu/faults_test.cpp gpu/streams_test.cpp)
tilewright_gpu_test(attention KERNELS attention
  SOURCES ops/attention/cuda_test.cpp
  EMULATED ops/attention/cuda_counts_test.cpp)
tilewright_gpu_test(linear KERNELS linear
  SOURCES ops/int4_linear/cuda_test.cpp
  EMULATED ops/int4_linear/cuda_counts_test.cpp)
tilewright_gpu_test(llm KERNELS attention gdn linear llm
  SOURCES llm/cuda_passes_test.cpp llm/cuda_test.cpp llm/random_model.cpp
  EMULATED llm/cuda_counts_test.cpp)
tilewright_gpu_test(gptq KERNELS gptq
  SOURCES llm/gptq_case.cpp llm/gptq_test.cpp llm/gptq_cuda_test.cpp
  EMULATED llm/gptq_memory_test.cpp)
tilewright_gpu_test(rmsnorm KERNELS rmsnorm
  SOURCES ops/rmsnorm/case.cpp ops/rmsnorm/forward_test.cpp ops/rmsnorm/backward_test.cpp ops/rmsnorm/cuda_test.cpp
  EMULATED ops/rmsnorm/cuda_counts_test.cpp)
tilewright_gpu_test(gdn KERNELS gdn
  SOURCES ops/gdn/conv_test.cpp ops/gdn/cuda_test.cpp ops/gdn/rule_case.cpp ops/gdn/rule_test.cpp
  EMULATED ops/gdn/cuda_counts_test.cpp)

tilewright_gpu_test(gemm KERNELS gemm
  SOURCES
    ops/emulated_gemm/automatic_test.cpp
    ops/emulated_gemm/case.cpp
    ops/emulated_gemm/cuda_test.cpp
    ops/emulated_gemm/on_gpu.cpp
    ops/emulated_gemm/rules_test.cpp
    ops/emulated_gemm/schemes_test.cpp
  EMULATED ops/emulated_gemm/cuda_counts_test.cpp)

tilewright_gpu_test(hstu KERNELS hstu
  SOURCES ops/hstu/case.cpp ops/hstu/cases.cpp ops/hstu/cuda_test.cpp
  EMULATED ops/hstu/cuda_costs_test.cpp)
