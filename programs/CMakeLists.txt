# The MPI programs. Each is built where the system has its packages, so that `pip install` succeeds
# without them. A build with tests needs them all, unless TILEWRIGHT_PROGRAMS is AUTO. The Python
# module links nothing from here.

if(TILEWRIGHT_TESTS AND NOT TILEWRIGHT_PROGRAMS STREQUAL "AUTO")
  set(need REQUIRED)
else()
  set(need QUIET)
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI ${need} COMPONENTS CXX)
find_package(CLI11 ${need})
find_package(nlohmann_json ${need})
if(NOT (MPI_FOUND AND CLI11_FOUND AND nlohmann_json_FOUND))
  message(STATUS "Leaving out the programs: they need MPI, CLI11 and nlohmann JSON")
  return()
endif()

add_library(programs_common STATIC
  common/communicator.cpp
  common/files.cpp
  common/node.cpp
  common/program.cpp)
tilewright_configure(programs_common)
tilewright_compile_quickly(programs_common 1)
target_include_directories(programs_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(programs_common PUBLIC tilewright MPI::MPI_CXX PRIVATE OpenMP::OpenMP_CXX)

# The executable tilewright-<name>, from the sources that follow. It is installed in bin/, and in
# the Python package, where _programs.py finds it.
function(tilewright_program name)
  set(target tilewright-${name})
  add_executable(${target} ${ARGN})
  tilewright_configure(${target})
  tilewright_compile_quickly(${target} 1)
  target_compile_definitions(${target} PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE programs_common CLI11::CLI11 nlohmann_json::nlohmann_json)
  # An MPI from a module or from conda is not on the loader's path.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(TILEWRIGHT_PYTHON)
    install(TARGETS ${target} DESTINATION tilewright/bin COMPONENT python)
  else()
    install(TARGETS ${target} COMPONENT programs)
  endif()
endfunction()

add_subdirectory(linpack)
add_subdirectory(cluster)
add_subdirectory(bbh)
