# The C++ package: find_package(tilewright) gives tilewright::tilewright.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)
write_basic_package_version_file(tilewright-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS tilewright EXPORT targets COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tilewright TYPE INCLUDE COMPONENT library)
install(EXPORT targets FILE tilewright-targets.cmake NAMESPACE tilewright::
  DESTINATION ${package_dir} COMPONENT library)
install(FILES cmake/tilewright-config.cmake ${PROJECT_BINARY_DIR}/tilewright-config-version.cmake
  DESTINATION ${package_dir} COMPONENT library)
