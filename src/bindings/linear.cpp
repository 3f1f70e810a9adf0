#include "bindings/linear.h"

#include "ops/int4_linear/problem.h"

namespace tilewright::bindings {
namespace {

using linear::check;

void construct(linear::Linear* self, const nb::dict& given_arrays, const nb::dict& given) {
  Arrays arrays(given_arrays);
  const linear::Weights weights = read_weights(arrays, given);
  Precision precision = Precision::a16;
  read_option(given, "precision", precision);
  const Context context = read_context(given);
  const nb::gil_scoped_release unlocked;
  new (self) linear::Linear(weights, precision, context);
}

void linear_forward(const linear::Linear& layer, const AnyArray& given_x, const AnyArray& given_y,
                    int threads) {
  const nb::gil_scoped_release unlocked;
  const Array x =
      check.input("x", view_of("x", given_x), {DType::f32}, {{"M"}, {"K", layer.inputs()}});
  const MutableArray y = check.output("y", view_of("y", given_y), {DType::f32},
                                      {{"M", x.shape[0]}, {"N", layer.outputs()}});
  check.that(x.shape[0] <= linear::kMaxWidth, "x must have at most ", linear::kMaxWidth,
             " rows, got ", x.shape[0]);
  layer.forward({reinterpret_cast<float*>(const_cast<std::byte*>(x.data)), x.strides[0]},
                static_cast<int>(x.shape[0]), {reinterpret_cast<float*>(y.data), y.strides[0]},
                {threads});
}

}  // namespace

linear::Weights read_weights(Arrays& arrays, const nb::dict& options) {
  linear::Weights weights{.matrix = arrays["matrix"],
                          .inputs = 0,
                          .scales = arrays.optional("scales"),
                          .zeros = arrays.optional("zeros"),
                          .groups = arrays.optional("groups"),
                          .bias = arrays.optional("bias")};
  read_option(options, "inputs", weights.inputs);
  read_option(options, "group_size", weights.group_size);
  return weights;
}

void bind_linear(nb::module_& module) {
  nb::class_<linear::Linear>(module, "Linear")
      .def("__init__", construct)
      .def("forward", linear_forward)
      .def("packed_bytes", &linear::Linear::packed_bytes);
}

}  // namespace tilewright::bindings
