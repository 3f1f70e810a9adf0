# Tests that need MPI. Six ranks make a 2 x 3 grid, and a row long enough to tell the routes apart.
add_executable(mpi_tests
  main.cpp
  common_test.cpp
  linpack/broadcast_test.cpp
  linpack/solver_test.cpp
  $<TARGET_OBJECTS:test_support>)
tilewright_configure_cases(mpi_tests)
target_link_libraries(mpi_tests PRIVATE linpack GTest::gtest)

add_test(NAME mpi COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 6 $<TARGET_FILE:mpi_tests> --gtest_brief=1)
# Ranks that share cores yield while they wait, and beside other tests would rarely get them back.
# MPI does not free all that it allocates.
set(environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_mpi_yield_when_idle=1 OMP_WAIT_POLICY=passive ASAN_OPTIONS=detect_leaks=0)
set_tests_properties(mpi PROPERTIES RUN_SERIAL ON ENVIRONMENT "${environment}")

if(TARGET bbh)
  add_subdirectory(bbh)
endif()
