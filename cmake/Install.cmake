# The C++ package: find_package(tilewright) gives tilewright::tilewright.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)
write_basic_package_version_file(tilewright-config-version.cmake COMPATIBILITY AnyNewerVersion)

# Whatever links the main library finds the CUDA and Ascend libraries by its run path.
foreach(library tilewright_cuda tilewright_ascend)
  if(TARGET ${library})
    install(TARGETS ${library} COMPONENT library)
  endif()
endforeach()
if(with_cuda OR TILEWRIGHT_ASCEND)
  cmake_path(APPEND installed "$<INSTALL_PREFIX>" ${CMAKE_INSTALL_LIBDIR})  # unless that is absolute
  target_link_options(tilewright INTERFACE "$<INSTALL_INTERFACE:LINKER:-rpath,${installed}>")
  if(NOT PROJECT_IS_TOP_LEVEL)
    target_link_options(tilewright INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath,${PROJECT_BINARY_DIR}/src>")
  endif()
endif()

install(TARGETS tilewright EXPORT targets COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tilewright TYPE INCLUDE COMPONENT library)
install(EXPORT targets FILE tilewright-targets.cmake NAMESPACE tilewright::
  DESTINATION ${package_dir} COMPONENT library)
install(FILES cmake/tilewright-config.cmake ${PROJECT_BINARY_DIR}/tilewright-config-version.cmake
  DESTINATION ${package_dir} COMPONENT library)
