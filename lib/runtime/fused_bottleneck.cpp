// MobileNet's block, when its wide tensors would not fit the cache.
#include "kernels/convolution/bottleneck.hpp"
#include "kernels/convolution/convolution.hpp"
#include "ops/nn/kernel_arguments.hpp"
#include "ops/nn/linear_layer.hpp"
#include "runtime/fusion.hpp"

namespace opfit::runtime {
namespace {

// A layer whose input, constant weights and output have one type.
bool is_plain_layer(const Stage* stage, Op op) {
  if (stage == nullptr || stage->prepare || stage->call.node.op != op) return false;
  const ops::Call& call = stage->call;
  return call.in().size() > 0 && call.in(In::weights).dtype() == call.in().dtype() &&
         ops::convolution_layer(call).has_constant_weights();
}

bool is_pointwise_layer(const Stage* stage) {
  if (!is_plain_layer(stage, Op::CONV_2D)) return false;
  const kernels::ConvolutionSpec spec = ops::convolution_layer(stage->call).spec;
  return spec.groups == 1 && spec.window.y.is_pointwise() && spec.window.x.is_pointwise();
}

// The stages keep their nodes alive.
struct BottleneckLayers {
  std::optional<Stage> expand;
  Stage depthwise;
  Stage project;

  ops::Step operator()(const ops::Call& call, ops::Planner& planner) const {
    int64_t macs = 0;
    const auto kernel_of = [&](const Stage& stage) {
      ops::LinearLayer layer = ops::convolution_layer(stage.call);
      macs += ops::macs_of(stage.call, layer);
      if (&stage != &depthwise) layer.spec.window = {.x = layer.spec.window.x};
      if (&stage == &project) return ops::packed_kernel(stage.call, planner, layer);
      return within([&] { return stage.call.node.label(); },
                    [&] { return ops::packed_kernel(stage.call, planner, layer); });
    };
    const auto channels = [](const ops::Operand& image) { return static_cast<size_t>(image.shape()[3]); };
    kernels::Bottleneck::Pointwise first{expand ? kernel_of(*expand) : nullptr, channels(call.in())};
    std::unique_ptr<kernels::RowConvolution> middle(
        static_cast<kernels::RowConvolution*>(kernel_of(depthwise).release()));
    kernels::Bottleneck::Pointwise last{kernel_of(project), channels(call.out())};
    const auto kernel =
        std::make_shared<kernels::Bottleneck>(std::move(first), std::move(middle), std::move(last), planner.threads());
    planner.describe(cat("bottleneck ", kernels::name_of(planner.isa())), macs);
    return [kernel, &call, &threads = planner.threads(), &epilogue = planner.take_epilogue()] {
      kernel->run(call.in().bytes, call.out().bytes, threads, epilogue);
    };
  }
};

}  // namespace

// CONV_2D(DEPTHWISE_CONV_2D(x)), where the CONV_2D is 1 x 1, and x may be another such.
std::optional<Fusion> fuse_bottleneck(const Stage& last, const PrivateWriter& writer, kernels::Isa isa) {
  constexpr size_t cached_bytes = 3 << 20;  // Smaller tensors run faster whole, in longer matrix products.
  constexpr int64_t tallest_window = 17;    // The rows under it are kept.
  const Stage* depthwise = is_pointwise_layer(&last) ? writer(last.call.in()) : nullptr;
  if (!is_plain_layer(depthwise, Op::DEPTHWISE_CONV_2D)) return std::nullopt;
  const ops::Call& middle = depthwise->call;
  kernels::ConvolutionSpec spec = ops::convolution_layer(middle).spec;
  spec.element = ops::kernel_element(middle.in().dtype());
  spec.requantization.weight_zero_point = static_cast<int32_t>(middle.in(In::weights).quant().zero_point());
  const auto& [batch, y, x] = spec.window;
  const bool is_large =
      middle.in().type.byte_size() > cached_bytes && x.output() >= int64_t{kernels::strip_pixels} && x.input > 1;
  if (!is_large || std::max(y.span(), y.stride) > tallest_window ||
      !runs_by_rows(spec, *kernels::convolution_kernels(isa)))
    return std::nullopt;

  const Stage* expand = writer(middle.in());
  if (!is_pointwise_layer(expand)) expand = nullptr;
  Fusion fusion{{depthwise},
                {{last.call.node, {(expand != nullptr ? expand->call : middle).inputs[0]}, last.call.outputs},
                 false,
                 BottleneckLayers{expand != nullptr ? std::optional(*expand) : std::nullopt, *depthwise, last},
                 last.node}};
  if (expand != nullptr) fusion.absorbed.push_back(expand);
  return fusion;
}

}  // namespace opfit::runtime
