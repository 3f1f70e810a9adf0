# One rank. tests/python/bbh runs the program on several.
add_executable(bbh_tests
  ../main.cpp
  equations_test.cpp
  mesh_test.cpp
  physics_test.cpp
  $<TARGET_OBJECTS:test_support>)
tilewright_configure(bbh_tests)
target_include_directories(bbh_tests PRIVATE ../..)
target_compile_options(bbh_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_link_libraries(bbh_tests PRIVATE bbh GTest::gtest)

add_test(NAME bbh COMMAND bbh_tests --gtest_brief=1)
# MPI does not free all that it allocates.
set_tests_properties(bbh PROPERTIES ENVIRONMENT "OMP_WAIT_POLICY=passive;ASAN_OPTIONS=detect_leaks=0")
