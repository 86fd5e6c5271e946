#include "transforms/interface/narrow_io.hpp"

#include "ir/entry_point.hpp"
#include "ir/retype.hpp"
#include "ops/operators.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

const Pattern io_int32{.name = "io-int32", .summary = "Changes an int64 input or output to int32"};

void narrow_port(Rewriter& rewriter, Tensor* port) {
  const auto [from, to] =
      port->is_input() ? std::pair(DType::INT32, DType::INT64) : std::pair(DType::INT64, DType::INT32);
  Tensor* inner = rewriter.editor().add_tensor(port->name, "int64", {});
  Node* cast = retype(rewriter.graph(), port, {DType::INT32, port->shape(), port->quant()}, inner,
                      {.op = Op::CAST,
                       .options = Options("CastOptions", {{opt::in_data_type, from}, {opt::out_data_type, to}}),
                       .origin = {.rewrite = io_int32.name}});
  rewriter.record(io_int32, *cast, {cast});
  // A comparison fits a target in int64 too, so nothing else would free it from the CAST, which may not.
  for (const Use& use : std::vector(inner->uses().begin(), inner->uses().end()))
    if (port->is_input() && !use.node->is_detached() && ops::has_trait(*use.node, ops::compares_values) &&
        narrow_int64().concerns(*use.node))
      rewriter.attempt(narrow_int64(), *use.node);
  rewriter.editor().sweep({inner});
  rewriter.editor().commit();
}

}  // namespace

void narrow_io(PassContext& context) {
  for (const EntryPoint& entry : entry_points(context.model))
    for (const Tensors& ports : {entry.graph->inputs(), entry.graph->outputs()})
      for (Tensor* port : ports)
        if (port->dtype() == DType::INT64 && !port->is_state_port) narrow_port(context.rewriter(entry.subgraph), port);
}

}  // namespace opfit::transforms
