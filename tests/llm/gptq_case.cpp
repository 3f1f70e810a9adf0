#include "llm/gptq_case.h"

#include "core/cpu.h"
#include "gpu/library.h"

namespace tilewright::gptq {

using test::Buffer;

Context Site::context() const {
  if (!is_gpu(device)) return {.threads = threads, .max_isa = level};
  // Never destroyed: CUDA may have shut down by then.
  static const auto* const stream = new std::shared_ptr(gpu::runtime().create_stream());
  return {.stream = stream->get()};
}

void Gptq::SetUp() {
  if (site().level && site().level != isa_for(site().context()))
    GTEST_SKIP() << "this CPU lacks " << site().name << ", or TILEWRIGHT_ISA is below it";
}

Codes::Codes(const Dims& shape, const Method& of_method)
    : method(of_method),
      words(DType::i32, {shape[0], ceil_div(shape[1], 8)}, method.gap),
      scales(method.scale_type, {shape[0], shape[1] / method.group_size}, method.gap),
      zeros(DType::i8, scales.shape(), method.gap) {}

Rounded Codes::outputs() {
  return {words.tensor(), scales.tensor(),
          method.symmetric ? std::nullopt : std::optional(zeros.tensor())};
}

std::vector<double> Codes::values(int64_t first_row) const {
  const int64_t size = method.group_size, k = scales.shape()[1] * size;
  std::vector<double> rounded;
  for (int64_t i = first_row * k; i < scales.shape()[0] * k; ++i) {
    const int64_t code = words.array().integer(i / k, i % k / 8) >> 4 * (i % k % 8) & 15;
    rounded.push_back(scales[i / size] *
                      (static_cast<double>(code) - (method.symmetric ? 8 : zeros[i / size])));
  }
  return rounded;
}

Layer::Layer(int outputs, int inputs, int tokens) {
  std::mt19937 random(5);
  w = Buffer::normal(random, DType::bf16, {outputs, inputs});
  x = Buffer::normal(random, DType::bf16, {tokens, inputs});
  for (int64_t i = 1; i < x.size(); ++i) x.set(i, 0.9 * x[i - 1] + 0.4 * x[i]);
  for (int64_t i = 0; i < x.size(); ++i) x.set(i, x[i] * (i % inputs % 7 == 0 ? 4 : 1));
}

Factor Layer::factor(const Method& method, const Site& site) const {
  const Context context = site.context();
  const auto tokens = static_cast<int>(x.shape()[0]), half = tokens / 2;
  const Zeros rows(tokens + 1, inputs()), moved(tokens + 1, inputs(), site.device, context);
  for (int i = 0; i < x.size(); ++i)
    rows.block().row(i / inputs())[i % inputs()] = static_cast<float>(x[i]);
  Hessian hessian(inputs(), site.device, context);
  if (is_gpu(site.device)) {
    gpu::runtime().copy(moved.block().data, rows.block().data, Zeros::bytes(tokens + 1, inputs()),
                        context.stream);
    hessian.add(moved.block(), half, context);
    hessian.add(moved.block().at(half, 0), tokens - half, context);
  } else {
    hessian.add(rows.block(), tokens, context);
  }
  return {hessian, {method.group_size, method.act_order, method.damping}, context};
}

std::vector<double> Layer::round(const Method& method, const Factor* factor,
                                 const Site& site) const {
  Codes codes(w.shape(), method);
  round_weights(w, codes.outputs(), {method.group_size, method.clips, factor, site.device},
                site.context());
  return codes.values();
}

std::vector<double> Layer::nearest(const Method& method, const Site& site) const {
  return round(method, nullptr, site);
}

std::vector<double> Layer::corrected(const Method& method, const Site& site) const {
  const Factor made = factor(method, site);
  return round(method, &made, site);
}

double Layer::error(const std::vector<double>& rounded) const {
  const std::vector<double> exact = w.values(), rows = x.values();
  double missed = 0, whole = 0;
  for (size_t t = 0; t < rows.size(); t += inputs()) {
    for (size_t n = 0; n < exact.size(); n += inputs()) {
      double y = 0, q = 0;
      for (int j = 0; j < inputs(); ++j)
        y += rows[t + j] * exact[n + j], q += rows[t + j] * rounded[n + j];
      missed += (y - q) * (y - q);
      whole += y * y;
    }
  }
  return missed / whole;
}

}  // namespace tilewright::gptq
