# The helpers of `tilewright cluster`.

tilewright_program(mpi-probe mpi_probe.cpp)

# Only the Python package uses the NFS client. libnfs 6 has another order of arguments.
find_package(PkgConfig QUIET)
if(TILEWRIGHT_PYTHON AND PkgConfig_FOUND)
  pkg_check_modules(NfsClient QUIET IMPORTED_TARGET fuse3 libnfs<6)
endif()
if(NfsClient_FOUND)
  add_executable(tilewright-nfs nfs_client.cpp)
  tilewright_configure(tilewright-nfs)
  target_link_libraries(tilewright-nfs PRIVATE PkgConfig::NfsClient)
  install(TARGETS tilewright-nfs DESTINATION tilewright/bin COMPONENT python)
endif()
