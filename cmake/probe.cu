// Cuda.cmake preprocesses this to learn whether nvcc can build the kernels.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1201
#error "nvcc must be 12.1 or later, the first with both C++20 and 32 kB of arguments"
#endif
