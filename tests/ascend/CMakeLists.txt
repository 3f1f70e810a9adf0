# Ascend C kernels run as C++ in the model, and with TILEWRIGHT_ASCEND the same cases run on CANN.
# Tests labelled `ascend` are those of `make test-ascend`; `make test` leaves out the `slow` ones.

set(tests ${PROJECT_SOURCE_DIR}/tests)
set(model ${tests}/support/ascend)
# Those of `make ascend-check`. Each has a tiny form, so that the model can try the harness.
set(benchmarks hstu_benchmark.cpp rmsnorm_benchmark.cpp)

# An object library that sees the model's headers in place of CANN's.
function(tilewright_model_objects target)
  add_library(${target} OBJECT ${ARGN})
  tilewright_configure_cases(${target} AS_CPP)
  target_include_directories(${target} BEFORE PRIVATE ${model})
endfunction()

# The same for .asc files, in the C++ that CANN takes.
function(tilewright_model_kernels target)
  tilewright_model_objects(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17)
endfunction()

# An object library of cases, which know neither the model nor CANN. Paths start at tests/.
function(tilewright_ascend_cases target)
  list(TRANSFORM ARGN PREPEND ${tests}/ OUTPUT_VARIABLE sources)
  add_library(${target} OBJECT ${sources})
  tilewright_configure_cases(${target} WHOLE)
  target_link_libraries(${target} PRIVATE GTest::gtest OpenMP::OpenMP_CXX)
endfunction()

# Its products gain from vector instructions.
set_source_files_properties(${model}/cube.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
tilewright_model_objects(ascend_model
  ${model}/acl.cpp
  ${model}/buffers.cpp
  ${model}/call.cpp
  ${model}/copies.cpp
  ${model}/cube.cpp
  ${model}/launch.cpp
  ${model}/ordering.cpp
  ${model}/shadow.cpp
  ${model}/vector.cpp
  ${tests}/support/emulator/fibre.cpp
  ${PROJECT_SOURCE_DIR}/src/ascend/acl_runtime.cpp
  device.cpp)
target_compile_definitions(ascend_model PRIVATE $<$<BOOL:${TILEWRIGHT_SANITIZE}>:TILEWRIGHT_SANITIZED>)
get_property(kernels GLOBAL PROPERTY tilewright_ascend_kernels)
tilewright_model_kernels(ascend_model_kernels ${kernels})
tilewright_ascend_cases(ascend_test_support ascend/main.cpp support/mirror.cpp)

if(TILEWRIGHT_ASCEND)
  add_library(cann_device OBJECT device.cpp)
  tilewright_configure_test(cann_device)
  target_link_libraries(cann_device PUBLIC tilewright_acl)
  add_custom_target(ascend_check)
endif()

# Makes `model_<name>`, and with CANN `cann_<name>`. Both have the SOURCES. Only the first has the
# MODELLED ones, which may count traffic or hold kernels of their own. Paths start at tests/.
function(tilewright_ascend_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;MODELLED")
  set(common ascend_test_support test_support tilewright_references tilewright)
  tilewright_ascend_cases(ascend_${name}_cases ${arg_SOURCES})
  list(PREPEND common ascend_${name}_cases)

  add_executable(model_${name})
  target_link_libraries(model_${name} PRIVATE ascend_model ascend_model_kernels ${common})
  # Entry points are found by name.
  target_link_options(model_${name} PRIVATE LINKER:--export-dynamic-symbol=tilewright_ascend_*)
  if(arg_MODELLED)
    list(TRANSFORM arg_MODELLED PREPEND ${tests}/)
    tilewright_model_objects(model_${name}_cases ${arg_MODELLED})
    target_compile_options(model_${name}_cases PRIVATE -O0)
    target_link_libraries(model_${name}_cases PRIVATE GTest::gtest)
    target_link_libraries(model_${name} PRIVATE model_${name}_cases)
  endif()

  if(TILEWRIGHT_ASCEND)
    add_executable(cann_${name})
    target_link_libraries(cann_${name} PRIVATE cann_device ${common})
    add_dependencies(cann_${name} tilewright_ascend)
    add_dependencies(ascend_check cann_${name})
  endif()
endfunction()

function(tilewright_add_ascend_test name labels)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}"
    ENVIRONMENT "OMP_WAIT_POLICY=passive;TILEWRIGHT_CHECK=ascend-check")
endfunction()

# A program, whose cases with `Large` in their name are slow ones. It takes the arguments above.
function(tilewright_ascend_test name)
  tilewright_ascend_program(${name}_tests ${ARGN})
  set(run model_${name}_tests --gtest_brief=1)
  tilewright_add_ascend_test(ascend_${name} ascend ${run} --gtest_filter=-*Large*)
  tilewright_add_ascend_test(ascend_${name}_large "ascend;slow" ${run} --gtest_filter=*Large*)
endfunction()

tilewright_ascend_test(rmsnorm
  SOURCES ops/rmsnorm/ascend_test.cpp ops/rmsnorm/case.cpp ops/rmsnorm/forward_test.cpp
  MODELLED ops/rmsnorm/ascend_counts_test.cpp)

tilewright_ascend_test(hstu
  SOURCES ops/hstu/ascend_test.cpp ops/hstu/case.cpp ops/hstu/cases.cpp
  MODELLED ops/hstu/ascend_counts_test.cpp)

tilewright_ascend_program(base_tests
  SOURCES ascend/call_test.cpp
  MODELLED ascend/cube_test.cpp ascend/faults_test.cpp ascend/group_test.cpp ascend/vector_test.cpp)
tilewright_add_ascend_test(ascend_base ascend model_base_tests --gtest_brief=1)

list(TRANSFORM benchmarks PREPEND ascend/)
tilewright_ascend_program(benchmarks SOURCES ascend/benchmark.cpp gpu_check/report.cpp ${benchmarks})
set(baselines ${CMAKE_CURRENT_SOURCE_DIR}/unfused_hstu.asc)
tilewright_model_kernels(model_baselines ${baselines})
target_link_libraries(model_benchmarks PRIVATE model_baselines)
target_link_libraries(model_hstu_tests PRIVATE model_baselines)
if(TILEWRIGHT_ASCEND)
  tilewright_cann_library(cann_baselines ${baselines})
  target_include_directories(cann_baselines PRIVATE ${tests})
  target_link_libraries(cann_benchmarks PRIVATE cann_baselines)
endif()
tilewright_add_ascend_test(ascend_check_modelled ascend ${tests}/gpu_check/run_test.sh
  $<TARGET_FILE:model_benchmarks> $<TARGET_FILE:model_base_tests>)

add_executable(ascend_refusals refusals_test.cpp)
tilewright_configure_test(ascend_refusals)
target_compile_options(ascend_refusals PRIVATE -O0)
target_link_libraries(ascend_refusals PRIVATE test_support tilewright GTest::gtest_main)
tilewright_add_ascend_test(ascend_refusals ascend ascend_refusals --gtest_brief=1)
