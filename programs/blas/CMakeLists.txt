# The preloadable BLAS, as two libraries. LD_PRELOAD puts the first into every process that a
# program starts, so it needs libc alone. It opens the second, with the kernels, OpenMP and the C++
# runtime, only when it has a product to compute.

# Makes both in `folder`: the first with the CPU detection in `detect`, the second with ARGN.
function(tilewright_blas_libraries name folder detect)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${name} SHARED
    ${here}/arguments.cpp ${here}/counts.cpp ${here}/exports.cpp ${here}/host.cpp ${here}/route.cpp
    ${here}/settings.cpp ${detect})
  add_library(${name}_engine MODULE ${here}/engine.cpp)
  target_compile_options(${name} PRIVATE -fno-exceptions)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  target_link_libraries(${name}_engine PRIVATE ${ARGN})
  add_dependencies(${name} ${name}_engine)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME tilewright_blas)
  set_target_properties(${name}_engine PROPERTIES OUTPUT_NAME tilewright_blas_engine)
  foreach(target ${name} ${name}_engine)
    tilewright_configure(${target})
    tilewright_unite(${target})
    target_include_directories(${target} PRIVATE ${here}/..)
    target_link_options(${target} PRIVATE LINKER:--as-needed,--version-script=${here}/exports.map)
    set_target_properties(${target} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${here}/exports.map)
  endforeach()
endfunction()

tilewright_blas_libraries(tilewright_blas ${CMAKE_CURRENT_BINARY_DIR}
  ${PROJECT_SOURCE_DIR}/src/core/detect_cpu.cpp tilewright)
install(TARGETS tilewright_blas tilewright_blas_engine
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT library)
if(TILEWRIGHT_PYTHON)
  install(TARGETS tilewright_blas tilewright_blas_engine
    LIBRARY DESTINATION tilewright COMPONENT python)
endif()
