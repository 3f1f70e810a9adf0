# All but the command line and the output, so that tests can link it.
add_library(linpack STATIC
  arithmetic.cpp
  benchmark.cpp
  blas.cpp
  broadcast.cpp
  dat_file.cpp
  dat_lines.cpp
  lu.cpp
  panel.cpp
  refine.cpp
  sizing.cpp
  substitute.cpp
  swap.cpp
  sweep.cpp
  system.cpp)
tilewright_configure(linpack)
# The time of a run is spent in the stages and in src/matrix.
tilewright_compile_quickly(linpack 1)
target_link_libraries(linpack PUBLIC programs_common PRIVATE ${CMAKE_DL_LIBS})

foreach(level IN LISTS width_levels)
  if(level IN_LIST all_levels)
    tilewright_level_objects(linpack_${level} ${level} SOURCES stages.cpp)
    target_include_directories(linpack_${level} PRIVATE ..)
    target_sources(linpack PRIVATE $<TARGET_OBJECTS:linpack_${level}>)
  endif()
endforeach()

# CLI11 takes long to optimise, and runs once.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O0>)
tilewright_program(linpack job.cpp json.cpp main.cpp options.cpp report.cpp)
target_link_libraries(tilewright-linpack PRIVATE linpack)
