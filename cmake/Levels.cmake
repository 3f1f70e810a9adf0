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

# The levels that exist here, those that table_for_width() uses, and those of table_for_bf16().
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(all_levels portable avx2 avx2_vnni avx512 avx512_vnni avx512_bf16 amx)
else()
  set(all_levels portable)
endif()
set(width_levels portable avx2 avx512)
set(bf16_levels ${width_levels} avx512_bf16)

# Registers sources for some levels. Levels of another architecture are ignored.
function(tilewright_per_level)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "LEVELS;SOURCES")
  list(TRANSFORM arg_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  foreach(level IN LISTS arg_LEVELS)
    set_property(GLOBAL APPEND PROPERTY tilewright_${level}_sources ${arg_SOURCES})
  endforeach()
endfunction()

# An object library of `sources` at one level. Given folders of MODELS, it gets the level's vector
# width but not its instructions, and their headers take the place of src/simd's.
function(tilewright_level_objects target level)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "MODELS;SOURCES")
  add_library(${target} OBJECT ${arg_SOURCES})
  tilewright_configure(${target})
  target_compile_definitions(${target} PRIVATE TILEWRIGHT_LEVEL=${level}
    TILEWRIGHT_VECTOR_BYTES=${level_${level}_bytes} ${level_${level}_defines})
  # The kernels are written as a * b + c, and count on it becoming one instruction. That must
  # hold in every loop, or a row's bits would depend on the height of its register tile.
  target_compile_options(${target} PRIVATE -ffp-contract=fast
    $<$<CXX_COMPILER_ID:GNU>:--param=avoid-fma-max-bits=0>)
  if(arg_MODELS)
    target_include_directories(${target} BEFORE PRIVATE ${arg_MODELS})
    target_compile_options(${target} PRIVATE -Wno-psabi)  # vectors wider than the registers
  else()
    target_compile_options(${target} PRIVATE ${level_${level}_flags})
  endif()
endfunction()

# Makes <prefix>_<level> from each level's registered sources, and lists their objects in `out`.
function(tilewright_all_level_objects prefix out)
  set(objects)
  foreach(level IN LISTS all_levels)
    get_property(sources GLOBAL PROPERTY tilewright_${level}_sources)
    tilewright_level_objects(${prefix}_${level} ${level} SOURCES ${sources} ${ARGN})
    list(APPEND objects $<TARGET_OBJECTS:${prefix}_${level}>)
  endforeach()
  set(${out} ${objects} PARENT_SCOPE)
endfunction()
