# The vector kernels, as `bbh_level_objects`. They need none of the program's packages.
foreach(level IN LISTS width_levels)
  if(level IN_LIST all_levels)
    tilewright_level_objects(bbh_${level} ${level} SOURCES
      ${CMAKE_CURRENT_LIST_DIR}/stencil_kernels.cpp ${CMAKE_CURRENT_LIST_DIR}/transfer_kernels.cpp)
    target_include_directories(bbh_${level} PRIVATE ${PROJECT_SOURCE_DIR}/programs)
    # gnu::flatten does nothing at -O0, and each level would leave the linker its own equations.
    target_compile_options(bbh_${level} PRIVATE $<$<CONFIG:Debug>:-Og>)
    list(APPEND bbh_level_objects $<TARGET_OBJECTS:bbh_${level}>)
  endif()
endforeach()
