#include "transforms/interface/port_types.hpp"

#include <cmath>

#include "ir/entry_point.hpp"
#include "ir/real_values.hpp"
#include "ir/retype.hpp"
#include "ops/operators.hpp"
#include "transforms/interface/pixels.hpp"

namespace opfit::transforms {
namespace {

const Pattern port_type{.name = "port-type", .summary = "Changes the type of an input or output"};
const Pattern narrower_port_type{.name = "narrower-port-type",
                                 .summary = "Changes an input or output so that values go from 16 bits to 8",
                                 .exactness = Exactness::approximate};

const Pattern pixel_port_type{.name = "pixel-input",
                              .summary = "Gives a uint8 input the scale of raw pixels, and requantises it",
                              .exactness = Exactness::approximate};

// The type in which a uint8 input holds raw pixels, if it is known how the model takes them and a scale can say that.
std::optional<Type> type_of_pixels(const Tensor& input) {
  const Normalization* scaling = input.pixel_scaling.get();
  if (scaling == nullptr || scaling->empty() || !is_uniform(*scaling)) return std::nullopt;
  const double mean = scaling->mean.empty() ? 0 : scaling->mean[0];
  const double deviation = scaling->deviation.empty() ? 1 : scaling->deviation[0];
  if (mean < 0 || mean > 255 || deviation <= 0) return std::nullopt;
  return Type{DType::UINT8, {}, Quantization::per_tensor(static_cast<float>(1 / deviation), std::lround(mean))};
}

bool is_conversion(const Node* node) {
  return node != nullptr && (node->op == Op::QUANTIZE || node->op == Op::DEQUANTIZE) && node->inputs().size() == 1 &&
         node->outputs().size() == 1 && node->input()->type.is_real() && !node->input()->is_constant();
}

// The type that holds the same real values, as far as its bits allow.
Type counterpart(const Type& known, DType dtype) {
  if (dtype == DType::FLOAT32 || dtype == known.dtype)
    return {dtype, known.shape, dtype == known.dtype ? known.quant : Quantization()};
  const float scale = known.quant.scale();
  const int64_t shift = dtype == DType::UINT8 ? 128 : known.dtype == DType::UINT8 ? -128 : 0;
  return {dtype, known.shape,
          dtype == DType::INT16         ? Quantization::per_tensor(scale / 128, 0)
          : known.dtype == DType::INT16 ? Quantization::per_tensor(scale * 256, shift)
                                        : Quantization::per_tensor(scale, known.quant.zero_point() + shift)};
}

// One port, which is first set apart from `inner_`, the tensor that the graph works with.
class PortRetyper {
 public:
  PortRetyper(Rewriter& rewriter, Tensor* port) : rewriter_(rewriter), editor_(rewriter.editor()), port_(port) {}

  // `like` gives the scale, in place of the port's own neighbour.
  void change_to(DType dtype, std::optional<Type> like = {}) {
    const Tensor* scaled = scale_source();
    bool is_requantized = false;
    if (const auto pixels = type_of_pixels(*port_); pixels && port_->is_input() && dtype == DType::UINT8) {
      const Quantization own = scaled != nullptr ? counterpart(scaled->type, dtype).quant : Quantization();
      // Photos that span their whole range give that scale anyway.
      if (own.zero_point() != pixels->quant.zero_point() || std::fabs(own.scale() / pixels->quant.scale() - 1) > 1e-5)
        std::tie(like, is_requantized) = std::pair(pixels, scaled != nullptr);
    }
    require(dtype == DType::FLOAT32 || scaled != nullptr || like, port_->is_input() ? "input " : "output ",
            in_quotes(port_->name), " is float inside the model too, so it has no scale for ", dtype,
            "; add --quantize", port_->is_input() && dtype == DType::UINT8 ? ", or for pixels --mean and --std" : "");
    // From int16, a value halfway between two 8-bit ones can round the other way than from float.
    const bool moves_ties = port_->is_input() && (dtype == DType::INT16 || port_->dtype() == DType::INT16) &&
                            scaled != nullptr && bit_width(scaled->dtype()) == 8;
    const bool loses_bits =
        moves_ties || (scaled != nullptr && scaled->dtype() == DType::INT16 && bit_width(dtype) == 8);
    const Type type =
        counterpart(like.value_or(scaled != nullptr ? scaled->type : port_->type), dtype).with_shape(port_->shape());
    Tensor* inner = editor_.add_tensor(port_->name, cat(port_->dtype()), {});
    Node* conversion =
        retype(editor_.graph(), port_, type, inner, {.op = Op::QUANTIZE, .origin = {.rewrite = port_type.name}});
    port_->annotations = nullptr;
    rewriter_.record(is_requantized ? pixel_port_type : loses_bits ? narrower_port_type : port_type, *conversion, {});
    port_->is_input() ? settle_input(*conversion) : settle_output(*conversion);
    editor_.sweep({inner});
    editor_.commit();
  }

  const Tensor* scale_source() const {
    Tensors near;
    for (const Use& use : port_->uses())
      if (port_->is_input() && is_conversion(use.node)) near.push_back(use.node->output());
    if (is_conversion(port_->producer())) near.push_back(port_->producer()->input());
    near.push_back(port_);
    const auto found = std::ranges::find_if(
        near, [](const Tensor* x) { return x->type.is_quantized() && !x->quant().is_per_channel(); });
    return found != near.end() ? *found : nullptr;
  }

 private:
  static bool is_same(const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && (a.quant() == b.quant() || is_float(a.dtype()));
  }

  // Replaces the node with what leads from one tensor to the other. LiteRT has no step between uint8 and int16.
  void reconnect(Node& node, Tensor* from, Tensor* to) {
    Node* before = editor_.graph().next(&node);
    editor_.remove(&node);
    const auto convert = [&](Tensor* x, Tensor* y) {
      Node* made = editor_.add_node({.op = is_float(y->dtype()) ? Op::DEQUANTIZE : Op::QUANTIZE, .origin = node.origin},
                                    {x}, {y}, before);
      made->version = ops::version_for(*made);
      return y;
    };
    if (std::set{from->dtype(), to->dtype()} == std::set{DType::UINT8, DType::INT16}) {
      const Tensor& bytes = from->dtype() == DType::UINT8 ? *from : *to;
      Tensor* middle = editor_.add_tensor(port_->name, "int8", counterpart(bytes.type, DType::INT8));
      middle->dim_names = bytes.dim_names;
      from = convert(from, middle);
    }
    convert(from, to);
  }

  void settle_input(Node& conversion) {
    Tensor* inner = conversion.output();
    reconnect(conversion, port_, inner);
    for (const Use& use : std::vector(inner->uses())) {
      Tensor* y = is_conversion(use.node) ? use.node->output() : nullptr;
      if (y == nullptr || (is_same(*port_, *y) && y->is_exposed())) continue;
      if (!is_same(*port_, *y)) {
        reconnect(*use.node, port_, y);
        continue;
      }
      editor_.move_uses(y, port_);
      editor_.sweep({y});
    }
  }

  void settle_output(Node& conversion) {
    Tensor* inner = conversion.input();
    Tensor* x = is_conversion(inner->producer()) ? inner->producer()->input() : inner;
    if (!is_same(*x, *port_)) return reconnect(conversion, x, port_);
    if (x->producer() == nullptr || x->is_exposed())
      return reconnect(conversion, is_float(x->dtype()) ? inner : x, port_);
    editor_.remove(&conversion);
    Node* producer = x->producer();
    editor_.set_output(producer, std::ranges::find(producer->outputs(), x) - producer->outputs().begin(), port_);
    editor_.move_uses(x, port_);
    editor_.sweep({x});
  }

  Rewriter& rewriter_;
  Editor& editor_;
  Tensor* port_;
};

void retype_ports(PassContext& context, size_t subgraph, const Tensors& ports, std::optional<DType> dtype) {
  for (Tensor* port : ports) {
    if (!dtype || !port->type.is_real() || port->is_state_port) continue;
    if (port->dtype() != *dtype) {
      const bool is_both =
          port->is_input() && std::ranges::count(context.model.subgraphs[subgraph].outputs(), port) > 0;
      const bool is_plain =
          port->dtype() == DType::FLOAT32 || (port->type.is_quantized() && !port->quant().is_per_channel());
      require(is_plain && !is_both, "cannot change the type of ", in_quotes(port->name), ", which is ",
              is_both                     ? "both an input and an output"
              : port->type.is_quantized() ? "quantised per channel"
                                          : cat(port->dtype()));
      PortRetyper(context.rewriter(subgraph), port).change_to(*dtype);
    }
    context.log.retyped_ports.push_back({port->name, port->is_input(), port->type.with_shape(open_shape(port))});
  }
}

// Both ends get the type of the more precise, so that the application can copy one to the other.
void retype_state(PassContext& context, StatePort& port) {
  std::vector<PortRetyper> ends;
  std::optional<Type> type;
  for (const EntryPoint& entry : entry_points(context.model))
    for (const auto& [all, name] :
         {std::pair{&entry.graph->inputs(), &port.input}, {&entry.graph->outputs(), &port.output}}) {
      const auto found = std::ranges::find(*all, *name, &Tensor::name);
      if (found == all->end()) continue;
      const Tensor* scaled = ends.emplace_back(context.rewriter(entry.subgraph), *found).scale_source();
      if ((*found)->dtype() != DType::FLOAT32 || scaled == nullptr) return;
      const auto merit = [](const Type& own) { return std::pair(bit_width(own.dtype), own.quant.scale()); };
      if (!type || merit(scaled->type) > merit(*type)) type = scaled->type.with_shape(port.type.shape);
    }
  if (!type) return;
  for (PortRetyper& end : ends) end.change_to(type->dtype, type);
  for (Metadata& entry : context.model.metadata)
    if (entry.name == port.initial) entry.data = converted({port.type, entry.data}, type->dtype, type->quant).data;
  port.type = *type;
}

}  // namespace

void set_port_types(PassContext& context, std::optional<DType> inputs, std::optional<DType> outputs) {
  for (const EntryPoint& entry : entry_points(context.model)) {
    retype_ports(context, entry.subgraph, entry.graph->inputs(), inputs);
    retype_ports(context, entry.subgraph, entry.graph->outputs(), outputs);
  }
  if (inputs.value_or(DType::FLOAT32) != DType::FLOAT32 && outputs.value_or(DType::FLOAT32) != DType::FLOAT32)
    for (StatePort& port : context.log.state_ports) retype_state(context, port);
  if (context.log.retyped_ports.empty())
    context.warn("no input or output is float or quantised, so no type was changed");
}

}  // namespace opfit::transforms
