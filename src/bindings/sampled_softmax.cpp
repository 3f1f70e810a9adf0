#include "tilewright/sampled_softmax.h"

#include "bindings/arrays.h"

namespace tilewright::bindings {
namespace {

SampledSoftmaxInputs read_loss_inputs(Arrays& arrays) {
  return {arrays["h"], arrays["table"], arrays["positives"], arrays["negatives"]};
}

SampledSoftmaxOptions read_loss_options(const nb::dict& given) {
  SampledSoftmaxOptions options;
  read_option(given, "temperature", options.temperature);
  read_option(given, "normalize", options.normalize);
  return options;
}

void loss_forward(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const SampledSoftmaxInputs inputs = read_loss_inputs(arrays);
  const SampledSoftmaxOutputs outputs{arrays["loss"], arrays.optional("saved")};
  const SampledSoftmaxOptions options = read_loss_options(given_options);
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  sampled_softmax_loss(inputs, outputs, options, context);
}

void loss_backward(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  SampledSoftmaxBackwardInputs inputs{read_loss_inputs(arrays), arrays["saved"]};
  read_option(given_options, "dloss", inputs.dloss);
  const SampledSoftmaxGradients gradients{arrays.optional("dh"), arrays.optional("dtable")};
  const SampledSoftmaxOptions options = read_loss_options(given_options);
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  sampled_softmax_loss_backward(inputs, gradients, options, context);
}

}  // namespace

void bind_sampled_softmax(nb::module_& module) {
  module.def("sampled_softmax_forward", loss_forward);
  module.def("sampled_softmax_backward", loss_backward);
}

}  // namespace tilewright::bindings
