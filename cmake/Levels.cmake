# Compiling one source file once per instruction-set level. src/core/dispatch.h picks the copy.

set(level_portable_bytes 16)
set(level_avx2_bytes 32)
set(level_avx2_flags -march=x86-64-v3)
set(level_avx2_vnni_bytes 32)
set(level_avx2_vnni_flags -march=x86-64-v3 -mavxvnni)
set(level_avx512_bytes 64)
set(level_avx512_flags -march=x86-64-v4)
set(level_avx512_vnni_bytes 64)
set(level_avx512_vnni_flags -march=x86-64-v4 -mavx512vnni)
set(level_avx512_bf16_bytes 64)
set(level_avx512_bf16_flags -march=x86-64-v4 -mavx512vnni -mavx512bf16)
set(level_avx512_bf16_defines TILEWRIGHT_BF16_INSTRUCTIONS)
set(level_amx_bytes 64)
set(level_amx_flags ${level_avx512_bf16_flags} -mamx-tile -mamx-int8 -mamx-bf16)
set(level_amx_defines ${level_avx512_bf16_defines})

set(level_neon_dot_bytes 16)
set(level_neon_dot_flags -march=armv8.2-a+dotprod)
set(level_neon_i8mm_bytes 16)
set(level_neon_i8mm_flags -march=armv8.2-a+dotprod+i8mm+bf16)
set(level_neon_i8mm_defines TILEWRIGHT_BF16_INSTRUCTIONS)
set(level_sve256_bytes 32)
set(level_sve256_flags ${level_neon_i8mm_flags}+sve -msve-vector-bits=256)
set(level_sve256_defines ${level_neon_i8mm_defines})

# Zicbop's prefetches do nothing on a core without it.
set(level_rvv128_bytes 16)
set(level_rvv128_flags -march=rv64gcv_zicbop_zvl128b -mrvv-vector-bits=zvl)
set(level_rvv256_bytes 32)
set(level_rvv256_flags -march=rv64gcv_zicbop_zvl256b -mrvv-vector-bits=zvl)
set(level_ime_bytes 32)
set(level_ime_flags ${level_rvv256_flags})
set(rvv_levels rvv128 rvv256 ime)

# The levels that exist here: src/core/levels.h has the same lists.
set(all_levels portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(APPEND all_levels avx2 avx2_vnni avx512 avx512_vnni avx512_bf16 amx)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND LINUX)
  list(APPEND all_levels neon_dot neon_i8mm sve256)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64" AND LINUX)
  # Or g++ calls memcpy for each load. Linux completes a misaligned access where the core does not,
  # and only odd strides make one.
  set(level_portable_flags "$<$<CXX_COMPILER_ID:GNU>:-mno-strict-align$<SEMICOLON>-mtune=size>")
  # g++ 12 has no RVV, and clang would need an OpenMP runtime of its own. So clang compiles just
  # those levels, which start no threads.
  function(knows_rvv result program)
    execute_process(COMMAND ${program} -dumpversion OUTPUT_VARIABLE version)
    if(NOT version VERSION_GREATER_EQUAL 19)
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endfunction()
  find_program(TILEWRIGHT_RVV_COMPILER NAMES clang++-22 clang++ clang++-21 clang++-20 clang++-19
    VALIDATOR knows_rvv)
  if(TILEWRIGHT_RVV_COMPILER)
    list(APPEND all_levels ${rvv_levels})
    add_compile_definitions(TILEWRIGHT_RVV)
  else()
    message(WARNING "Leaving out RVV, which makes every operator several times slower. Install "
      "clang 19 or later, or name it in TILEWRIGHT_RVV_COMPILER.")
  endif()
endif()

# Those of table_for_width(), table_for_bf16() and table_for_int8().
set(width_levels portable avx2 avx512 sve256 rvv128 rvv256)
set(bf16_levels ${width_levels} avx512_bf16 neon_i8mm)
set(int8_levels portable avx2 avx2_vnni avx512 avx512_vnni neon_dot rvv128 rvv256)

# Builds the objects that tests/check_levels.sh reads, and nothing else.
add_custom_target(tilewright_levels)

# Registers sources for some levels. Levels of another architecture are ignored.
function(tilewright_per_level)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "LEVELS;SOURCES")
  list(TRANSFORM arg_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  foreach(level IN LISTS arg_LEVELS)
    set_property(GLOBAL APPEND PROPERTY tilewright_${level}_sources ${arg_SOURCES})
  endforeach()
endfunction()

# An object library of `sources` at one level. Given folders of MODELS, their headers take the place
# of src/simd's. An x86 level then gets its vector width but not its instructions, which qemu lacks.
function(tilewright_level_objects target level)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "MODELS;SOURCES")
  add_library(${target} OBJECT ${arg_SOURCES})
  tilewright_configure(${target})
  target_compile_definitions(${target} PRIVATE TILEWRIGHT_LEVEL=${level}
    TILEWRIGHT_VECTOR_BYTES=${level_${level}_bytes} ${level_${level}_defines})
  # The kernels are written as a * b + c, and count on it becoming one instruction. That must
  # hold in every loop, or a row's bits would depend on the height of its register tile.
  target_compile_options(${target} PRIVATE -ffp-contract=fast)
  if(level IN_LIST rvv_levels)
    set(command ${CMAKE_CXX_COMPILER_LAUNCHER} ${TILEWRIGHT_RVV_COMPILER} --target=riscv64-linux-gnu)
    set_target_properties(${target} PROPERTIES
      CXX_COMPILER_LAUNCHER "${PROJECT_SOURCE_DIR}/cmake/swap-compiler.sh;${command};--")
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT level IN_LIST rvv_levels)
    target_compile_options(${target} PRIVATE --param=avoid-fma-max-bits=0)
  else()
    # clang's gnu::flatten goes one call deep, and a lambda left out of line puts sums in memory.
    target_compile_options(${target} PRIVATE "SHELL:-mllvm -inline-threshold=2000")
  endif()
  target_include_directories(${target} BEFORE PRIVATE ${arg_MODELS})
  if(NOT arg_MODELS)
    add_dependencies(tilewright_levels ${target})
  endif()
  if(arg_MODELS AND NOT level STREQUAL "ime")
    target_compile_options(${target} PRIVATE -Wno-psabi)  # vectors wider than the registers
  else()
    target_compile_options(${target} PRIVATE ${level_${level}_flags})
  endif()
endfunction()

# Makes <prefix>_<level> from each level's registered sources, and lists their objects in `out`.
# Further arguments go to tilewright_level_objects.
function(tilewright_objects_of_levels prefix levels out)
  set(objects)
  foreach(level IN LISTS levels)
    get_property(sources GLOBAL PROPERTY tilewright_${level}_sources)
    tilewright_level_objects(${prefix}_${level} ${level} SOURCES ${sources} ${ARGN})
    list(APPEND objects $<TARGET_OBJECTS:${prefix}_${level}>)
  endforeach()
  set(${out} ${objects} PARENT_SCOPE)
endfunction()
