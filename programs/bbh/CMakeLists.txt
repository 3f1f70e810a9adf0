find_package(tomlplusplus ${need})
find_package(LAPACK ${need})
if(NOT (tomlplusplus_FOUND AND LAPACK_FOUND))
  message(STATUS "Leaving out bbh: it needs toml++ and LAPACK")
  return()
endif()

# toml++ and CLI11 take long to optimise, and run once.
set_source_files_properties(case.cpp main.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O0>)

# All but the commands, which the C++ tests link too.
add_library(bbh STATIC
  case.cpp
  device.cpp
  evolution.cpp
  presets.cpp
  stepper.cpp
  cpu/backend.cpp
  cpu/tiles.cpp
  diagnostics/harmonics.cpp
  diagnostics/norms.cpp
  diagnostics/spheres.cpp
  diagnostics/waveform.cpp
  initial_data/binary.cpp
  initial_data/punctures.cpp
  initial_data/spectral.cpp
  mesh/boxes.cpp
  mesh/state.cpp
  mesh/transfers.cpp)
tilewright_configure(bbh)
tilewright_unite(bbh)
target_link_libraries(bbh PUBLIC programs_common PRIVATE tomlplusplus::tomlplusplus LAPACK::LAPACK)

include(cpu/Kernels.cmake)
target_sources(bbh PRIVATE ${bbh_level_objects})

tilewright_kernels(bbh SOURCES cuda/diagnostics.cu cuda/mesh.cu cuda/stage.cu)

tilewright_program(bbh main.cpp checkpoint.cpp resources.cpp run.cpp strain.cpp tables.cpp)
target_link_libraries(tilewright-bbh PRIVATE bbh)
if(with_cuda)
  target_include_directories(cuda_bbh PRIVATE ..)
  # Where the CUDA library is in the Python package, under a prefix, and in gpu-check's kit.
  set_target_properties(tilewright-bbh PROPERTIES
    INSTALL_RPATH "$ORIGIN/..;$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN")
endif()
