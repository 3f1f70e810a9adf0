# tilewright-bench. It links only the library, so a compiler is all that a board or a cross build needs.

add_library(bench_harness OBJECT bench.cpp)
target_include_directories(bench_harness PUBLIC ..)
target_compile_definitions(bench_harness PRIVATE
  TILEWRIGHT_VERSION="${PROJECT_VERSION}" TILEWRIGHT_ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}")
target_link_libraries(bench_harness PUBLIC tilewright)
tilewright_configure(bench_harness)

add_executable(tilewright-bench main.cpp)
target_link_libraries(tilewright-bench PRIVATE bench_harness)
tilewright_configure(tilewright-bench)
install(TARGETS tilewright-bench COMPONENT programs)

if(TILEWRIGHT_TESTS)
  add_executable(bench_tests ${PROJECT_SOURCE_DIR}/tests/programs/bench_test.cpp)
  target_link_libraries(bench_tests PRIVATE bench_harness)
  tilewright_configure(bench_tests)

  add_test(NAME bench_quick COMMAND tilewright-bench --quick)
  add_test(NAME bench_harness COMMAND bench_tests)
  set_tests_properties(bench_quick bench_harness PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
