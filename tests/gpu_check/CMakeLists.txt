# `make gpu-check`. Its benchmarks are built for a GPU, and for the emulator to try the harness.
set(benchmarks
  bbh_benchmark.cpp
  gdn_benchmark.cpp ../ops/gdn/rule_case.cpp
  gemm_benchmark.cpp
  hstu_benchmark.cpp
  hstu_unfused.cu
  llm_benchmark.cpp
  gptq_benchmark.cpp ../llm/gptq_case.cpp
  rmsnorm_benchmark.cpp
)

set(tests ${PROJECT_SOURCE_DIR}/tests)
set(emulator ${tests}/support/emulator)
set(support gpu_test_support test_support tilewright_references tilewright)
list(TRANSFORM benchmarks PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(baselines ${benchmarks})
list(FILTER baselines INCLUDE REGEX "\\.cu$")
list(FILTER benchmarks EXCLUDE REGEX "\\.cu$")

add_library(benchmark_objects OBJECT benchmark.cpp report.cpp ../llm/random_model.cpp ${benchmarks})
tilewright_configure_cases(benchmark_objects)
target_link_libraries(benchmark_objects PRIVATE GTest::gtest OpenMP::OpenMP_CXX)

add_executable(emulated_benchmarks no_cublas.cpp report_test.cpp)
tilewright_configure_cases(emulated_benchmarks)
target_link_libraries(emulated_benchmarks PRIVATE benchmark_objects ${support})
add_dependencies(emulated_benchmarks tilewright_emulated)
if(baselines)
  tilewright_emulated_objects(emulated_baselines ${baselines})
  target_link_libraries(emulated_benchmarks PRIVATE emulated_baselines tilewright_emulator)
endif()
add_test(NAME gpu_check_emulated COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_test.sh
  $<TARGET_FILE:emulated_benchmarks> $<TARGET_FILE:emulated_base_tests>)
set_tests_properties(gpu_check_emulated PROPERTIES LABELS cuda ENVIRONMENT
  "OMP_WAIT_POLICY=passive;TILEWRIGHT_CUDA_LIBRARY=$<TARGET_FILE:tilewright_emulated>")
if(TARGET tilewright-bbh)
  # Its MPI does not free all that it allocates.
  set_property(TEST gpu_check_emulated APPEND PROPERTY ENVIRONMENT
    TILEWRIGHT_BBH=$<TARGET_FILE:tilewright-bbh> ASAN_OPTIONS=detect_leaks=0)
endif()

if(NOT with_cuda)
  return()
endif()

add_executable(cuda_benchmarks)
tilewright_configure_test(cuda_benchmarks)
target_link_libraries(cuda_benchmarks PRIVATE benchmark_objects ${support})
set_target_properties(cuda_benchmarks PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)
if(TARGET CUDA::cublas)
  target_sources(cuda_benchmarks PRIVATE cublas.cpp)
  target_link_libraries(cuda_benchmarks PRIVATE CUDA::cublas)
else()
  target_sources(cuda_benchmarks PRIVATE no_cublas.cpp)
endif()
if(baselines)
  tilewright_cuda_objects(cuda_baselines SOURCES ${baselines})
  target_include_directories(cuda_baselines PRIVATE ${tests})
  target_link_libraries(cuda_benchmarks PRIVATE cuda_baselines CUDA::cudart_static)
endif()

# The kit: one folder that runs where nothing can be built.
get_directory_property(kit DIRECTORY ${tests}/gpu BUILDSYSTEM_TARGETS)
list(FILTER kit INCLUDE REGEX "^cuda_.*_tests$")
list(APPEND kit cuda_benchmarks tilewright_cuda)
add_custom_target(gpu_check DEPENDS ${kit})
install(TARGETS ${kit} DESTINATION . COMPONENT gpu-check EXCLUDE_FROM_ALL)
install(PROGRAMS run.sh DESTINATION . COMPONENT gpu-check EXCLUDE_FROM_ALL)
