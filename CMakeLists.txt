cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tilewright VERSION ${version} LANGUAGES CXX)

option(TILEWRIGHT_PYTHON "Build the Python module" OFF)
option(TILEWRIGHT_PROGRAMS "Build the MPI programs where their packages exist" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_TESTS "Build the C++ tests" OFF)
option(TILEWRIGHT_WERROR "Treat warnings as errors" OFF)
option(TILEWRIGHT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Levels.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)

if(TILEWRIGHT_PROGRAMS)
  add_subdirectory(programs)
endif()
if(TILEWRIGHT_PYTHON)
  add_subdirectory(src/bindings)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
