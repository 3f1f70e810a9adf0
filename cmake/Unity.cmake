# Most of a file's compile time goes to the standard library's and GoogleTest's templates. Compiling
# the files of a folder as one takes a third as long, and asks only that their private names differ.
#
# CMake's own unity builds name each file by its full path, which ccache cannot share between trees.

# Replaces the target's sources by one file for each operator, program or other folder, and for each
# language. A source with flags of its own stays apart.
# WHOLE joins all the folders. AS_CPP takes CUDA and Ascend C for C++.
function(tilewright_unite target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "AS_CPP;WHOLE" "" "")
  get_target_property(sources ${target} SOURCES)
  set(kept)
  set(groups)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    get_source_file_property(own_flags "${source}" COMPILE_OPTIONS)
    if(NOT own_flags AND path MATCHES "^(src|tests|programs)/((ops/)?[^/]+)/[^$]*\\.(cpp|cu|asc)$")
      set(extension ${CMAKE_MATCH_4})
      string(MAKE_C_IDENTIFIER ${CMAKE_MATCH_2} folder)
      if(arg_WHOLE)
        set(folder all)
      endif()
      if(arg_AS_CPP)
        set(extension cpp)
      endif()
      set(group ${folder}.${extension})
      list(APPEND groups ${group})
      string(APPEND text_of_${group} "#include \"${path}\"\n")
    else()
      list(APPEND kept ${source})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/united/${target}/${group})
    file(CONFIGURE OUTPUT ${file} CONTENT "${text_of_${group}}")
    list(APPEND kept ${file})
  endforeach()
  set_target_properties(${target} PROPERTIES SOURCES "${kept}")
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # g++ takes an included file for a header.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-Wno-subobject-linkage)
  endif()
endfunction()

# For code in which little time is spent: unites it, and has a release build use -O<level>.
function(tilewright_compile_quickly target level)
  tilewright_unite(${target} ${ARGN})
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O${level}>)
endfunction()
