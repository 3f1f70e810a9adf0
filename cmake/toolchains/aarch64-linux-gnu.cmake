# Cross-compiling with Debian's g++-aarch64-linux-gnu. Programs run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_FIND_ROOT_PATH})
# The programs' packages that this machine has are for its own architecture.
set(TILEWRIGHT_PROGRAMS OFF CACHE BOOL "Build the MPI programs where their packages exist")
set(TILEWRIGHT_CUDA OFF CACHE STRING "Build the CUDA library: ON, OFF or AUTO")
