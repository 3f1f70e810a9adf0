# The installed GoogleTest is for this machine, so a cross build compiles its sources.
find_path(GOOGLETEST_SOURCES src/gtest-all.cc PATHS /usr/src/googletest/googletest
  NO_CMAKE_FIND_ROOT_PATH REQUIRED)
add_library(gtest STATIC ${GOOGLETEST_SOURCES}/src/gtest-all.cc)
target_include_directories(gtest SYSTEM PUBLIC ${GOOGLETEST_SOURCES}/include PRIVATE ${GOOGLETEST_SOURCES})
target_compile_options(gtest PRIVATE -O0)
add_library(GTest::gtest ALIAS gtest)
