# One rank. tests/python/bbh runs the program on several.
function(tilewright_bbh_tests target)
  add_executable(${target} ../main.cpp ${ARGN} $<TARGET_OBJECTS:test_support>)
  tilewright_configure_cases(${target})
  target_link_libraries(${target} PRIVATE bbh GTest::gtest)
endfunction()

# MPI does not free all that it allocates.
set(environment OMP_WAIT_POLICY=passive ASAN_OPTIONS=detect_leaks=0)

tilewright_bbh_tests(bbh_tests equations_test.cpp mesh_test.cpp physics_test.cpp)
add_test(NAME bbh COMMAND bbh_tests --gtest_brief=1)
set_tests_properties(bbh PROPERTIES ENVIRONMENT "${environment}")

if(NOT TILEWRIGHT_EMULATOR)
  return()
endif()

# The kernels stay in a library of their own, even for the emulator: their copies of the equations
# have the same names as the host's.
target_include_directories(emulated_bbh PRIVATE ${PROJECT_SOURCE_DIR}/programs)
tilewright_bbh_tests(cuda_bbh_tests cuda_test.cpp)
add_dependencies(cuda_bbh_tests tilewright_emulated)

function(tilewright_emulated_bbh_test name labels order)
  tilewright_add_gpu_test(${name} "${labels}" ${order} cuda_bbh_tests ${ARGN})
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
    ${environment} TILEWRIGHT_CUDA_LIBRARY=$<TARGET_FILE:tilewright_emulated>)
endfunction()

tilewright_emulated_bbh_test(emulated_bbh "" forward --gtest_filter=-*Large*)
foreach(order forward reversed)
  tilewright_emulated_bbh_test(emulated_bbh_${order} "cuda;slow" ${order})
endforeach()
if(with_cuda)
  tilewright_add_gpu_test(cuda_bbh cuda forward cuda_bbh_tests)
  set_tests_properties(cuda_bbh PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
  add_dependencies(gpu_check cuda_bbh_tests tilewright-bbh)
  install(TARGETS cuda_bbh_tests tilewright-bbh DESTINATION . COMPONENT gpu-check EXCLUDE_FROM_ALL)
endif()
