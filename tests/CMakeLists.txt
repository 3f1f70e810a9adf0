option(TILEWRIGHT_MODELS "Also run the tests on instruction models" ON)
include(CMakeDependentOption)
cmake_dependent_option(TILEWRIGHT_EMULATOR "Also test the CUDA kernels, in the emulator" ON
  "LINUX;NOT CMAKE_CROSSCOMPILING" OFF)
option(TILEWRIGHT_QEMU "Also run the tests on older CPUs, under qemu" ON)

if(CMAKE_CROSSCOMPILING)
  include(cross/GoogleTest.cmake)
else()
  find_package(GTest REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)

function(tilewright_configure_test target)
  tilewright_configure(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endfunction()

# For cases, which take far longer to compile than to run. Further arguments go to tilewright_unite.
function(tilewright_configure_cases target)
  tilewright_configure_test(${target})
  tilewright_compile_quickly(${target} 1 ${ARGN})
endfunction()

add_library(test_support OBJECT support/buffer.cpp support/vectors.cpp)
tilewright_configure_cases(test_support)
target_link_libraries(test_support PUBLIC GTest::gtest OpenMP::OpenMP_CXX PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(test_support PRIVATE TILEWRIGHT_DEFAULT_VECTORS="${PROJECT_SOURCE_DIR}/../shared/vectors")

add_library(test_objects OBJECT
  core/core_test.cpp
  core/crew_test.cpp
  llm/engine_test.cpp
  llm/gptq_case.cpp
  llm/gptq_cpu_test.cpp
  llm/gptq_test.cpp
  llm/sampler_test.cpp
  core/overlap_test.cpp
  matrix/dense_test.cpp
  matrix/gemm_test.cpp
  matrix/instructions_test.cpp
  matrix/kernel_test.cpp
  matrix/symmetric_test.cpp
  matrix/weights_test.cpp
  ops/attention/attention_test.cpp
  ops/emulated_gemm/case.cpp
  ops/emulated_gemm/automatic_test.cpp
  ops/emulated_gemm/schemes_test.cpp
  ops/emulated_gemm/on_cpu.cpp
  ops/emulated_gemm/rules_test.cpp
  ops/gdn/conv_test.cpp
  ops/gdn/cpu_test.cpp
  ops/gdn/rule_case.cpp
  ops/gdn/rule_test.cpp
  ops/hstu/attention_test.cpp
  ops/hstu/case.cpp
  ops/hstu/cases.cpp
  ops/hstu/conformance_test.cpp
  ops/hstu/plan_test.cpp
  ops/hstu/stages_test.cpp
  ops/hstu/validate_test.cpp
  ops/int4_linear/linear_test.cpp
  ops/moe/case.cpp
  ops/moe/layer_test.cpp
  ops/moe/resources_test.cpp
  ops/moe/routing_test.cpp
  ops/rmsnorm/backward_test.cpp
  ops/rmsnorm/case.cpp
  ops/rmsnorm/cpu_test.cpp
  ops/rmsnorm/forward_test.cpp
  ops/rmsnorm/validate_test.cpp
  ops/sampled_softmax/loss_test.cpp
  support/models/instructions.cpp)
tilewright_configure_cases(test_objects)
target_link_libraries(test_objects PUBLIC GTest::gtest OpenMP::OpenMP_CXX PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(test_objects PRIVATE TILEWRIGHT_DEFAULT_VECTORS="${PROJECT_SOURCE_DIR}/../shared/vectors")

# The levels that qemu cannot run. ime's model needs a CPU with 256-bit RVV around it.
set(modelled_levels)
foreach(level avx2_vnni avx512 avx512_vnni avx512_bf16 amx ime)
  if(level IN_LIST all_levels AND (CMAKE_CROSSCOMPILING OR NOT level STREQUAL "ime"))
    list(APPEND modelled_levels ${level})
  endif()
endforeach()

# The same tests make two programs: `native` with the shipped levels, and `modelled` with models.
# Further arguments go to tilewright_level_objects.
function(tilewright_test_program kind)
  add_executable(${kind}_tests support/main.cpp)
  tilewright_configure_test(${kind}_tests)
  target_compile_definitions(${kind}_tests PRIVATE
    "TILEWRIGHT_MODELLED_LEVELS=$<$<STREQUAL:${kind},modelled>:$<JOIN:${modelled_levels},$<COMMA>>>")
  target_link_libraries(${kind}_tests PRIVATE test_objects test_support tilewright_references)
  if(amx IN_LIST all_levels)
    tilewright_level_objects(${kind}_other_library amx SOURCES support/other_library.cpp ${ARGN})
    tilewright_configure_test(${kind}_other_library)
    target_link_libraries(${kind}_tests PRIVATE ${kind}_other_library)
  endif()
  if(NOT CMAKE_CROSSCOMPILING)
    add_test(NAME ${kind} COMMAND ${kind}_tests --gtest_brief=1)
  endif()
endfunction()

tilewright_test_program(native)
target_link_libraries(native_tests PRIVATE tilewright)

if(TILEWRIGHT_MODELS AND modelled_levels)
  set(models MODELS ${CMAKE_CURRENT_SOURCE_DIR}/support/models ${CMAKE_CURRENT_SOURCE_DIR})
  tilewright_test_program(modelled ${models})
  tilewright_objects_of_levels(modelled "${modelled_levels}" modelled_objects ${models})
  foreach(level IN LISTS all_levels)
    if(NOT level IN_LIST modelled_levels)
      list(APPEND modelled_objects $<TARGET_OBJECTS:tilewright_${level}>)
    endif()
  endforeach()
  # Optimising these in full, with vectors that are modelled lane by lane, takes minutes.
  set(src ${PROJECT_SOURCE_DIR}/src)
  file(GLOB slow_to_compile ${src}/matrix/dense_kernels.cpp ${src}/matrix/transfers.cpp
    ${src}/ops/rmsnorm/cpu/*_stages.cpp ${src}/ops/emulated_gemm/cpu/*_stages.cpp)
  set_source_files_properties(${slow_to_compile} PROPERTIES COMPILE_OPTIONS -O1)
  target_sources(modelled_tests PRIVATE support/models/detect_cpu.cpp ${modelled_objects})
  target_link_libraries(modelled_tests PRIVATE tilewright_drivers)
  if(LINUX AND amx IN_LIST all_levels)
    add_subdirectory(blas)
  endif()
endif()

if(TILEWRIGHT_EMULATOR)
  add_subdirectory(gpu)
  add_subdirectory(gpu_check)
  add_subdirectory(ascend)
endif()

if(TARGET programs_common)
  add_subdirectory(programs)
endif()

if(CMAKE_CROSSCOMPILING)
  add_subdirectory(cross)
endif()

add_executable(api_v0_1 api/v0_1.cpp)
tilewright_configure(api_v0_1)
target_link_libraries(api_v0_1 PRIVATE tilewright::tilewright)
add_test(NAME api_v0_1 COMMAND api_v0_1)

# Sanitizers add constructors of their own, and their shadow memory does not fit under qemu.
if(NOT TILEWRIGHT_SANITIZE)
  foreach(level IN LISTS all_levels)
    add_test(NAME isolated_${level} COMMAND_EXPAND_LISTS
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_levels.sh ${CMAKE_NM} ${level} $<TARGET_OBJECTS:tilewright_${level}>)
    foreach(part linpack_${level} bbh_${level})
      if(TARGET ${part})
        add_test(NAME isolated_${part} COMMAND_EXPAND_LISTS
          COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_levels.sh ${CMAKE_NM} ${level} $<TARGET_OBJECTS:${part}>)
      endif()
    endforeach()
  endforeach()
  if(TILEWRIGHT_QEMU AND avx2 IN_LIST all_levels)
    find_program(QEMU_X86_64 qemu-x86_64 REQUIRED)
    foreach(cpu Nehalem Haswell)
      add_test(NAME qemu_${cpu} COMMAND ${QEMU_X86_64} -cpu ${cpu},check=off
        $<TARGET_FILE:native_tests> --gtest_brief=1 --gtest_filter=-*Large*)
    endforeach()
  endif()
endif()

# Tests run side by side, and with more threads than cores, where spinning takes milliseconds.
get_directory_property(all_tests TESTS)
set_tests_properties(${all_tests} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
