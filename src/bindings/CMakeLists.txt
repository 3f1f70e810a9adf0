find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Symbols stay, so that a profile shows the kernels by name.
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS
  arrays.cpp
  cuda.cpp
  emulated_gemm.cpp
  gdn.cpp
  gptq.cpp
  hstu.cpp
  hstu_plan.cpp
  linear.cpp
  machine.cpp
  llm_engine.cpp
  llm_model.cpp
  module.cpp
  moe.cpp
  moe_plain_loop.cpp
  rmsnorm.cpp
  sampled_softmax.cpp)
tilewright_configure(_core)
# A benchmark's baseline gets all that the compiler can do.
set_source_files_properties(moe_plain_loop.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
tilewright_compile_quickly(_core 2)
target_link_libraries(_core PRIVATE tilewright)
install(TARGETS _core LIBRARY DESTINATION tilewright COMPONENT python)
if(with_cuda)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tilewright_cuda LIBRARY DESTINATION tilewright COMPONENT python)
endif()
