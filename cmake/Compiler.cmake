# Settings for all of the project's own code. None of them reaches its users' targets.

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Tilewright needs g++ 12 or later, or clang; found g++ ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Link-time optimisation would carry one level's instructions into another's code.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(OpenMP REQUIRED COMPONENTS CXX)

if(TILEWRIGHT_SANITIZE)
  set(flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${flags}>")
  add_link_options(-fsanitize=address,undefined)
endif()

function(tilewright_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  # Code that is compiled once rounds alike on architectures with and without a fused multiply-add.
  set(flags -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${TILEWRIGHT_WERROR}>:-Werror>
    -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
  target_compile_options(${target} PRIVATE "$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${flags}>")
endfunction()
