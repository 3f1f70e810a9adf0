# Compiled once, for the architecture's baseline.
add_library(tilewright_drivers OBJECT
  ascend/call.cpp
  core/check.cpp
  core/cpu.cpp
  core/crew.cpp
  core/dtype.cpp
  core/overlap.cpp
  core/parallel.cpp
  core/side_library.cpp
  core/workspace.cpp
  gpu/call.cpp
  gpu/library.cpp
  llm/cache.cpp
  llm/engine.cpp
  llm/job.cpp
  llm/linear.cpp
  llm/memory.cpp
  llm/model.cpp
  llm/norm.cpp
  llm/prefixes.cpp
  llm/rope.cpp
  llm/sampler.cpp
  llm/step.cpp
  llm/streamer.cpp
  llm/blocks/attention.cpp
  llm/blocks/combine.cpp
  llm/blocks/delta_net.cpp
  llm/blocks/feed_forward.cpp
  llm/cpu/backend.cpp
  llm/cuda/backend.cpp
  llm/gptq/calibration.cpp
  llm/gptq/hessian.cpp
  llm/gptq/rounding.cpp
  matrix/dense.cpp
  matrix/gemm.cpp
  matrix/kernel.cpp
  matrix/peak.cpp
  matrix/quantized_kernel.cpp
  matrix/symmetric.cpp
  matrix/triangular.cpp
  ops/attention/attention.cpp
  ops/attention/gpu_plan.cpp
  ops/emulated_gemm/emulated_gemm.cpp
  ops/emulated_gemm/hpc101.cpp
  ops/emulated_gemm/magnitudes.cpp
  ops/emulated_gemm/moduli.cpp
  ops/emulated_gemm/operand.cpp
  ops/emulated_gemm/plan.cpp
  ops/emulated_gemm/precision.cpp
  ops/emulated_gemm/cpu/driver.cpp
  ops/emulated_gemm/cpu/fp64.cpp
  ops/emulated_gemm/cpu/scheme.cpp
  ops/emulated_gemm/cuda/plan.cpp
  ops/gdn/causal_conv1d.cpp
  ops/gdn/gated_delta_rule.cpp
  ops/gdn/plan.cpp
  ops/gdn/sequences.cpp
  ops/gdn/cpu/backend.cpp
  ops/gdn/cpu/chunked.cpp
  ops/gdn/cpu/conv.cpp
  ops/gdn/cpu/rule.cpp
  ops/gdn/cpu/strided.cpp
  ops/hstu/hstu.cpp
  ops/hstu/plan.cpp
  ops/hstu/schedule.cpp
  ops/hstu/tiles.cpp
  ops/hstu/time_buckets.cpp
  ops/hstu/validate.cpp
  ops/hstu/ascend/blocks.cpp
  ops/hstu/ascend/driver.cpp
  ops/hstu/ascend/launcher.cpp
  ops/hstu/ascend/operands.cpp
  ops/hstu/ascend/plan.cpp
  ops/hstu/ascend/program.cpp
  ops/hstu/cpu/backward.cpp
  ops/hstu/cpu/backward_tile.cpp
  ops/hstu/cpu/blocks.cpp
  ops/hstu/cpu/forward.cpp
  ops/hstu/cpu/rows.cpp
  ops/hstu/cpu/scores.cpp
  ops/hstu/cpu/time_bias.cpp
  ops/int4_linear/linear.cpp
  ops/int4_linear/pack.cpp
  ops/int4_linear/packed.cpp
  ops/int4_linear/plan.cpp
  ops/int4_linear/validate.cpp
  ops/moe/moe.cpp
  ops/moe/pack.cpp
  ops/moe/plan.cpp
  ops/moe/quantize.cpp
  ops/moe/validate.cpp
  ops/moe/cpu/assignment.cpp
  ops/moe/cpu/experts.cpp
  ops/moe/cpu/forward.cpp
  ops/moe/cpu/operands.cpp
  ops/moe/cpu/routing.cpp
  ops/rmsnorm/rmsnorm.cpp
  ops/rmsnorm/ascend/driver.cpp
  ops/rmsnorm/ascend/plan.cpp
  ops/rmsnorm/cpu/drivers.cpp
  ops/sampled_softmax/sampled_softmax.cpp
  ops/sampled_softmax/cpu/backward.cpp
  ops/sampled_softmax/cpu/forward.cpp)
tilewright_configure(tilewright_drivers)
target_link_libraries(tilewright_drivers PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_compile_definitions(tilewright_drivers PRIVATE
  TILEWRIGHT_CUDA_SONAME="${cuda_soname}" TILEWRIGHT_ASCEND_SONAME="${ascend_soname}")
tilewright_unite(tilewright_drivers)

tilewright_per_level(LEVELS ${width_levels} SOURCES
  matrix/dense_kernels.cpp
  matrix/f32.cpp
  matrix/quantized_transfers.cpp
  ops/emulated_gemm/cpu/fp64_stages.cpp
  ops/emulated_gemm/cpu/join_stages.cpp
  ops/emulated_gemm/cpu/line_stages.cpp
  ops/hstu/cpu/bias_stages.cpp
  ops/moe/cpu/routing_stages.cpp
  llm/gptq/stages.cpp
  llm/stages.cpp
  ops/sampled_softmax/cpu/stages.cpp)
tilewright_per_level(LEVELS ${bf16_levels} SOURCES
  matrix/transfers.cpp
  ops/attention/cpu/stages.cpp
  ops/gdn/cpu/conv_stages.cpp
  ops/gdn/cpu/rule_stages.cpp
  ops/hstu/cpu/stages.cpp
  ops/moe/cpu/expert_stages.cpp
  ops/rmsnorm/cpu/backward_stages.cpp
  ops/rmsnorm/cpu/forward_stages.cpp)
tilewright_per_level(LEVELS ${int8_levels} SOURCES
  matrix/int8.cpp
  ops/emulated_gemm/cpu/plane_stages.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  tilewright_per_level(LEVELS portable neon_dot SOURCES matrix/quantized_neon.cpp)
else()
  tilewright_per_level(LEVELS portable avx2 avx512 SOURCES matrix/quantized.cpp)
endif()
tilewright_per_level(LEVELS avx2_vnni avx512_vnni SOURCES matrix/quantized_vnni.cpp)
tilewright_per_level(LEVELS avx512_bf16 SOURCES matrix/bf16_avx512.cpp)
tilewright_per_level(LEVELS amx SOURCES
  matrix/amx.cpp
  matrix/quantized_amx.cpp
  ops/emulated_gemm/cpu/amx_product.cpp)
tilewright_per_level(LEVELS neon_i8mm SOURCES matrix/i8mm.cpp)
tilewright_per_level(LEVELS rvv128 rvv256 SOURCES matrix/quantized_rvv.cpp)
tilewright_per_level(LEVELS ime SOURCES matrix/ime.cpp)
# It rounds alike on levels with and without a fused multiply-add.
set_source_files_properties(ops/emulated_gemm/cpu/fp64_stages.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
tilewright_objects_of_levels(tilewright "${all_levels}" level_objects)

# Apart from the drivers, so that tests can link them with modelled levels and a modelled CPU.
add_library(tilewright STATIC core/detect_cpu.cpp $<TARGET_OBJECTS:tilewright_drivers> ${level_objects})
add_library(tilewright::tilewright ALIAS tilewright)
tilewright_configure(tilewright)
target_include_directories(tilewright INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_link_libraries(tilewright PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

# The FP64 formulas, which only tests link.
add_library(tilewright_references OBJECT EXCLUDE_FROM_ALL
  ops/attention/reference.cpp
  ops/emulated_gemm/reference.cpp
  ops/gdn/reference.cpp
  ops/hstu/reference.cpp
  ops/int4_linear/reference.cpp
  ops/moe/reference.cpp
  ops/rmsnorm/reference.cpp
  ops/sampled_softmax/reference.cpp)
tilewright_configure(tilewright_references)
tilewright_compile_quickly(tilewright_references 2 WHOLE)

if(with_cuda)
  tilewright_cuda_objects(cuda_runtime SOURCES gpu/cuda_runtime.cpp gpu/put.cu
    gpu/$<IF:$<TARGET_EXISTS:CUDA::cublas>,cublas,no_cublas>.cpp)
  tilewright_kernel_library(tilewright_cuda)
  target_link_libraries(tilewright_cuda PRIVATE cuda_runtime CUDA::cudart_static)
  set_target_properties(tilewright_cuda PROPERTIES OUTPUT_NAME tilewright_cuda-${PROJECT_VERSION})
  # cuBLAS is opened by name, and a toolkit is often not on the loader's path.
  foreach(path BUILD_RPATH INSTALL_RPATH)
    set_property(TARGET tilewright_cuda APPEND PROPERTY ${path} ${CUDAToolkit_LIBRARY_DIR})
  endforeach()
endif()

tilewright_kernels(attention SOURCES ops/attention/cuda/attention.cu)
tilewright_kernels(linear SOURCES ops/int4_linear/cuda/linear.cu)
tilewright_kernels(llm SOURCES llm/cuda/passes.cu)
tilewright_kernels(gptq SOURCES llm/gptq/cuda/hessian.cu llm/gptq/cuda/rounding.cu)
tilewright_kernels(rmsnorm SOURCES ops/rmsnorm/cuda/forward.cu ops/rmsnorm/cuda/backward.cu)
tilewright_kernels(gdn SOURCES ops/gdn/cuda/conv.cu ops/gdn/cuda/rule.cu)
tilewright_kernels(gemm NO_FMA SOURCES
  ops/emulated_gemm/cuda/choose.cu
  ops/emulated_gemm/cuda/driver.cpp
  ops/emulated_gemm/cuda/fall_back.cu
  ops/emulated_gemm/cuda/join.cu
  ops/emulated_gemm/cuda/measure.cu
  ops/emulated_gemm/cuda/product.cu
  ops/emulated_gemm/cuda/split.cu)
tilewright_kernels(hstu SOURCES
  ops/hstu/cuda/backward.cu
  ops/hstu/cuda/driver.cu
  ops/hstu/cuda/forward.cu
  ops/hstu/cuda/staging.cu
  ops/hstu/cuda/tasks.cu)

tilewright_ascend_kernels(ops/hstu/ascend/kernel.asc ops/rmsnorm/ascend/kernel.asc)
