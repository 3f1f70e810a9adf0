find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS
  arrays.cpp
  hstu.cpp
  hstu_plan.cpp
  machine.cpp
  module.cpp
  sampled_softmax.cpp)
tilewright_configure(_core)
target_link_libraries(_core PRIVATE tilewright)
install(TARGETS _core LIBRARY DESTINATION tilewright COMPONENT python)
