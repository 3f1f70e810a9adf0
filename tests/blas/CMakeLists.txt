# The drop-in's choice between emulation and DGEMM, on the instruction models, so that it is tested
# without AMX too. tests/python/blas has the tests of the shipped libraries.
set(support ${PROJECT_SOURCE_DIR}/tests/support)
tilewright_blas_libraries(modelled_blas ${CMAKE_CURRENT_BINARY_DIR} ${support}/models/detect_cpu.cpp
  tilewright_drivers OpenMP::OpenMP_CXX)
target_sources(modelled_blas_engine PRIVATE
  ${support}/models/detect_cpu.cpp ${support}/models/instructions.cpp ${modelled_objects})
target_include_directories(modelled_blas_engine PRIVATE ${support}/..)

add_executable(two_products two_products.cpp)
tilewright_configure(two_products)
target_link_libraries(two_products PRIVATE modelled_blas)

function(expect_counts isa data counts)
  add_test(NAME blas_on_${isa}_${data} COMMAND two_products ${data})
  set_tests_properties(blas_on_${isa}_${data} PROPERTIES
    ENVIRONMENT "TILEWRIGHT_ISA=${isa};TILEWRIGHT_BLAS_COUNTS=1;OMP_WAIT_POLICY=passive"
    PASS_REGULAR_EXPRESSION "dgemm: ${counts}" FAIL_REGULAR_EXPRESSION "wrong")
endfunction()
expect_counts(amx even "1 emulated, 0 by the program's BLAS, 1 native")
set(none_emulated "0 emulated, 0 by the program's BLAS, 2 native")
expect_counts(avx512 even "${none_emulated}")
foreach(data wide too_wide infinite)
  expect_counts(amx ${data} "${none_emulated}")
endforeach()
