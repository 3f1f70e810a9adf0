# Most of a file's compile time goes to the standard library's and GoogleTest's templates. Compiling
# the files of a folder as one takes a third as long, and asks only that their private names differ.
#
# CMake's own unity builds name each file by its full path, which ccache cannot share between trees.

# Replaces the target's sources by one file for each operator, program or other folder.
function(tilewright_unite target)
  get_target_property(sources ${target} SOURCES)
  set(kept)
  set(groups)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    if(path MATCHES "^(src|tests|programs)/(((ops/)?[^/]+)/.*\\.cpp)$")
      string(MAKE_C_IDENTIFIER ${CMAKE_MATCH_3} group)
      list(APPEND groups ${group})
      string(APPEND text_of_${group} "#include \"${CMAKE_MATCH_2}\"  // NOLINT\n")
    else()
      list(APPEND kept ${source})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/united/${target}/${group}.cpp)
    file(CONFIGURE OUTPUT ${file} CONTENT "${text_of_${group}}")
    list(APPEND kept ${file})
  endforeach()
  set_target_properties(${target} PROPERTIES SOURCES "${kept}")
  # g++ takes an included file for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
