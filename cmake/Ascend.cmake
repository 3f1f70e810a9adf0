# The Ascend library: the Ascend C kernels and the ACL runtime, which src/ascend/call.cpp opens on
# first use. It needs CANN 8.5 or later. From 9.0 on, -DCMAKE_ASC_RUN_MODE=cpu builds for CANN's CPU mode.

option(TILEWRIGHT_ASCEND "Build the Ascend library, with CANN" OFF)

set(ascend_soname ${CMAKE_SHARED_LIBRARY_PREFIX}tilewright_ascend-${PROJECT_VERSION}${CMAKE_SHARED_LIBRARY_SUFFIX})

if(TILEWRIGHT_ASCEND)
  find_package(ASC QUIET)
  if(NOT ASC_FOUND)
    message(FATAL_ERROR "TILEWRIGHT_ASCEND is ON, but CANN's CMake package ASC was not found: "
      "install the CANN toolkit, 8.5 or later, and source its set_env.sh")
  endif()
  set(CMAKE_ASC_ARCHITECTURES dav-2201)
  enable_language(ASC)
  list(APPEND CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/src)

  find_path(ACL_INCLUDE_DIR acl/acl.h HINTS $ENV{ASCEND_HOME_PATH}/include REQUIRED)
  add_library(tilewright_acl INTERFACE)
  target_include_directories(tilewright_acl SYSTEM INTERFACE ${ACL_INCLUDE_DIR})
  if(CMAKE_ASC_RUN_MODE STREQUAL "cpu")
    # CANN links a small ACL of its own, which aborts beside the real one.
    target_compile_definitions(tilewright_acl INTERFACE TILEWRIGHT_ASCEND_CPU_MODE)
  else()
    find_library(ACL_LIBRARY ascendcl HINTS $ENV{ASCEND_HOME_PATH}/lib64 REQUIRED)
    target_link_libraries(tilewright_acl INTERFACE ${ACL_LIBRARY})
  endif()
endif()

# Registers all .asc files, for CANN here and for the model in tests/ascend.
function(tilewright_ascend_kernels)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE kernels)
  set_property(GLOBAL PROPERTY tilewright_ascend_kernels ${kernels})
  if(TILEWRIGHT_ASCEND)
    add_library(ascend_runtime OBJECT ${PROJECT_SOURCE_DIR}/src/ascend/acl_runtime.cpp)
    tilewright_configure(ascend_runtime)
    target_link_libraries(ascend_runtime PUBLIC tilewright_acl)
    tilewright_cann_library(tilewright_ascend ${kernels})
    target_link_libraries(tilewright_ascend PRIVATE ascend_runtime)
    set_target_properties(tilewright_ascend PROPERTIES OUTPUT_NAME tilewright_ascend-${PROJECT_VERSION})
  endif()
endfunction()

# A shared library of .asc files. CANN's compiler links it, and adds what starts the kernels.
function(tilewright_cann_library target)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE --npu-arch=${CMAKE_ASC_ARCHITECTURES})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE ASC)
endfunction()
