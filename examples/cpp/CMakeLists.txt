# With Tilewright installed under PREFIX:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/attention
cmake_minimum_required(VERSION 3.25)
project(tilewright_example LANGUAGES CXX)

find_package(tilewright 0.1 REQUIRED)

add_executable(attention main.cpp)
target_link_libraries(attention PRIVATE tilewright::tilewright)
