# The tests of a cross build, under qemu on each kind of CPU. `make test` runs only `quick`, and the
# checks of the objects.

set(architecture ${CMAKE_SYSTEM_PROCESSOR})
set(bbh ${PROJECT_SOURCE_DIR}/programs/bbh)
include(${bbh}/cpu/Kernels.cmake)
add_executable(bbh_tests ../support/main.cpp ../programs/bbh/equations_test.cpp ${bbh}/mesh/boxes.cpp
  ${bbh_level_objects})
tilewright_configure_test(bbh_tests)
target_include_directories(bbh_tests PRIVATE ${bbh}/..)
target_compile_definitions(bbh_tests PRIVATE TILEWRIGHT_MODELLED_LEVELS=)
target_compile_options(bbh_tests PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(bbh_tests PRIVATE test_support tilewright)

# Linpack's own stages are only compiled, since its tests need MPI.
foreach(level IN LISTS width_levels)
  if(level IN_LIST all_levels)
    tilewright_level_objects(linpack_${level} ${level} SOURCES ${bbh}/../linpack/stages.cpp)
    target_include_directories(linpack_${level} PRIVATE ${bbh}/..)
  endif()
endforeach()

list(GET CMAKE_CROSSCOMPILING_EMULATOR 0 qemu)
set(root ${CMAKE_FIND_ROOT_PATH})

# Runs `program` on qemu's `cpu`, and fails unless `best` is the highest level found there.
function(tilewright_cross_test name cpu best program)
  add_test(NAME ${name} COMMAND ${qemu} -L ${root} -cpu ${cpu} $<TARGET_FILE:${program}>
    --gtest_brief=1 ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive
    FAIL_REGULAR_EXPRESSION "(^|\n)${best}: (skipped|[a-z]+\n([a-z0-9-]+: skipped\n)*[a-z0-9-]+: (native|modelled))")
endfunction()

function(tilewright_cpu name cpu best)
  tilewright_cross_test(${name} ${cpu} ${best} native_tests --gtest_filter=-*Large*)
  tilewright_cross_test(${name}_bbh ${cpu} ${best} bbh_tests)
  add_test(NAME ${name}_bench COMMAND ${qemu} -L ${root} -cpu ${cpu} $<TARGET_FILE:tilewright-bench> --quick)
  set_tests_properties(${name}_bench PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

# All the large cases would take half an hour a level. These have the peers' results, or span blocks.
set(large *Large*Vectors*/@:*Gemm.LargeInAllSides/@:*LinearLayer.Large*/@:*Moe.LargeBatches*/@)

if(architecture STREQUAL "aarch64")
  tilewright_cpu(cortex_a72 cortex-a72 portable)
  tilewright_cpu(neoverse_n1 neoverse-n1 neon-dot)
  tilewright_cpu(sve_128 max,sve-default-vector-length=16 neon-i8mm)
  tilewright_cpu(sve_256 max,sve-default-vector-length=32 sve256)
  tilewright_cpu(sve_512 max,sve-default-vector-length=64 neon-i8mm)
  string(REPLACE @ sve256 large ${large})
  tilewright_cross_test(large max,sve-default-vector-length=32 sve256 native_tests --gtest_filter=${large})
  tilewright_cross_test(quick max,sve-default-vector-length=32 sve256 native_tests --gtest_filter=*/sve256:Isa.*-*Large*)
else()
  # Lanes that an instruction leaves undefined are spoilt, as hardware may spoil them.
  set(vectors rv64,v=true,rvv_ta_all_1s=true,rvv_ma_all_1s=true,vext_spec=v1.0,vlen)
  tilewright_cpu(rv64 rv64 portable)
  tilewright_cpu(rvv_128 ${vectors}=128 rvv128)
  tilewright_cpu(rvv_256 ${vectors}=256 rvv256)
  tilewright_cpu(rvv_1024 ${vectors}=1024 portable)
  string(REPLACE @ rvv256 large ${large})
  tilewright_cross_test(large ${vectors}=256 rvv256 native_tests --gtest_filter=${large})
  tilewright_cross_test(quick ${vectors}=256 rvv256 native_tests --gtest_filter=*/rvv256:Isa.*-*Large*)
  if(TARGET modelled_tests)
    tilewright_cross_test(ime_modelled ${vectors}=256 ime modelled_tests --gtest_filter=*/ime)
  endif()

  # qemu looks for a file under its root first, which makes this one a SpacemiT K1. From 8.1 on, it
  # makes up that file itself.
  execute_process(COMMAND ${qemu} --version OUTPUT_VARIABLE version)
  string(REGEX MATCH "[0-9]+\\.[0-9]+" version "${version}")
  if(version VERSION_LESS 8.1)
    set(root ${CMAKE_CURRENT_BINARY_DIR}/k1)
    file(WRITE ${root}/proc/cpuinfo "mvendorid\t: 0x710\nmarchid\t\t: 0x8000000058000001\n")
    file(CREATE_LINK ${CMAKE_FIND_ROOT_PATH}/lib ${root}/lib SYMBOLIC)
    set(qemu taskset -c 0-3 ${qemu})
    tilewright_cross_test(k1_is_known ${vectors}=256 ime native_tests --gtest_filter=Isa.*)
    tilewright_cross_test(k1_needs_its_length ${vectors}=128 rvv128 native_tests --gtest_filter=Isa.*)
    set_tests_properties(k1_is_known k1_needs_its_length PROPERTIES
      SKIP_REGULAR_EXPRESSION "taskset: failed")
  endif()
endif()

set(objects)
foreach(level IN LISTS all_levels)
  list(APPEND objects $<TARGET_OBJECTS:tilewright_${level}>)
endforeach()
add_test(NAME no_library_calls COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_calls.sh ${CMAKE_NM} ${objects} ${bbh_level_objects})

find_program(LLVM_OBJDUMP llvm-objdump-22 REQUIRED)
find_program(LLVM_MCA llvm-mca-22 REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME inner_loops COMMAND_EXPAND_LISTS COMMAND ${Python_EXECUTABLE}
  ${CMAKE_CURRENT_SOURCE_DIR}/inner_loops.py ${LLVM_OBJDUMP} ${LLVM_MCA} ${architecture} ${objects})
