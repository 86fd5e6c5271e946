// BATCH_MATMUL, any scales and masks, SOFTMAX and BATCH_MATMUL, with reshaping between them that keeps the rows.
#include <algorithm>
#include <cmath>

#include "kernels/attention/attention.hpp"
#include "ops/activation.hpp"
#include "ops/broadcast.hpp"
#include "ops/operators.hpp"
#include "runtime/strided_operand.hpp"

namespace opfit::runtime {
namespace {

using kernels::Binary;

size_t matrices_in(const ops::Operand& operand) {
  return Shape(operand.shape().begin(), operand.shape().end() - 2).elements();
}

size_t rows_in(const ops::Operand& operand) { return operand.shape()[operand.rank() - 2]; }

// One that pairs each left matrix with a right one of its own.
bool is_plain_product(const ops::Call& call) {
  return call.node.op == Op::BATCH_MATMUL && !call.options()[opt::adj_x] && call.in(In::lhs).size() > 0 &&
         call.out().size() > 0 && matrices_in(call.in(In::lhs)) == matrices_in(call.out()) &&
         matrices_in(call.in(In::rhs)) == matrices_in(call.out());
}

// `is_transposed` says that the operand's last two axes are the matrices' columns and rows.
kernels::Matrices matrices_of(const Shape& shape, const Shape& strides, bool is_transposed) {
  const int batch_rank = shape.rank() - 2;
  const auto down = static_cast<size_t>(strides[batch_rank + (is_transposed ? 1 : 0)]);
  const auto across = static_cast<size_t>(strides[batch_rank + (is_transposed ? 0 : 1)]);
  kernels::Matrices matrices{{0},
                             across == 1 ? down : across,
                             across == 1 ? kernels::WeightOrder::outputs_last : kernels::WeightOrder::outputs_first};
  for (int axis = 0; axis < batch_rank; ++axis) {
    std::vector<size_t> starts;
    for (const size_t start : matrices.starts)
      for (Dim i = 0; i < shape[axis]; ++i) starts.push_back(start + i * strides[axis]);
    matrices.starts = std::move(starts);
  }
  return matrices;
}

const std::map<Op, Binary> adjusting_functions{
    {Op::ADD, Binary::add}, {Op::SUB, Binary::subtract}, {Op::MUL, Binary::multiply}, {Op::DIV, Binary::divide}};

kernels::ScoreAdjustment adjustment_of(const ops::Call& call, Binary kind, const ops::Operand& other) {
  const auto [min, max] = ops::float_bounds(call.options().activation());
  const size_t length = other.rank() > 0 ? other.shape().back() : 1;
  kernels::ScoreAdjustment adjustment{{kind, kernels::Element::float32, {min, max}}, {}, length > 1 ? 1U : 0U};
  const auto rows_of = [](const Shape& shape) { return shape.empty() ? shape : Shape(shape.begin(), shape.end() - 1); };
  const ops::BroadcastRows rows(rows_of(call.out().shape()), rows_of(other.shape()));
  for (size_t run = 0; run < rows.count(); ++run)
    for (size_t i = 0; i < rows.length(); ++i)
      adjustment.row_starts.push_back((rows.start(run).b + i * rows.step_b()) * length);
  return adjustment;
}

// Exporters leave one in models that mask nothing.
bool is_empty_mask(const ops::Call& call, const ops::Operand& mask) {
  return call.node.op == Op::ADD && call.options().activation() == Activation::NONE && mask.is_constant &&
         std::ranges::all_of(std::span(mask.data<float>(), mask.size()), [](float value) { return value == 0; });
}

// The inputs are the queries, the keys, the values, and an operand for each adjustment.
ops::Step attention_step(const kernels::AttentionSpec& spec, const ops::Call& call, ops::Planner& planner) {
  constexpr size_t first_adjustment = 3;
  const auto kernel = std::make_shared<kernels::Attention>(spec, *kernels::convolution_kernels(planner.isa()),
                                                           *kernels::elementwise_kernels(planner.isa()));
  planner.threads().reserve_scratch(kernel->scratch_bytes());
  planner.describe(cat("attention ", kernels::name_of(planner.isa())),
                   checked_mul(spec.heads * spec.queries * spec.keys, spec.depth + spec.value_depth));
  return [kernel, &call, &threads = planner.threads(),
          others = std::vector<const float*>(spec.adjustments.size())]() mutable {
    for (size_t i = 0; i < others.size(); ++i) others[i] = call.in(first_adjustment + i).data<float>();
    kernel->run({call.in(0).data<float>(), call.in(1).data<float>(), call.in(2).data<float>(), others,
                 call.out().data<float>()},
                threads);
  };
}

// Walks back from the last product to the first.
class AttentionMatcher {
 public:
  AttentionMatcher(const ops::Call& last, const PrivateWriter& writer)
      : last_(last), writer_(writer), keys_(last.in().shape().back()) {}

  std::optional<Fusion> match() {
    const ops::Call* softmax = absorb_writer_of(last_.in());
    if (softmax == nullptr || softmax->node.op != Op::SOFTMAX) return std::nullopt;
    const float beta = softmax->options()[opt::beta];
    const ops::Call* first = absorb_writer_of(softmax->in());
    while (first != nullptr && adjusting_functions.contains(first->node.op)) first = absorb_adjustment(*first);
    if (first == nullptr || !is_plain_product(*first) || rows_in(first->out()) != rows_in(last_.in()) ||
        !(beta > 0 && beta < 0x1p64F))
      return std::nullopt;

    kernels::AttentionSpec spec{.heads = matrices_in(last_.out()),
                                .queries = rows_in(last_.out()),
                                .keys = static_cast<size_t>(keys_),
                                .depth = static_cast<size_t>(first->in().shape().back()),
                                .value_depth = static_cast<size_t>(last_.out().shape().back()),
                                .adjustments = {adjustments_.rbegin(), adjustments_.rend()},
                                .beta = beta};
    ops::Call call{last_.node, {}, last_.outputs};
    const auto read_in_place = [&](ops::Operand* operand, int contiguous_axes, bool is_transposed) {
      const StridedOperand found = behind_transposes(operand, contiguous_axes, writer_);
      absorbed_.insert(absorbed_.end(), found.absorbed.begin(), found.absorbed.end());
      call.inputs.push_back(found.source);
      return matrices_of(operand->shape(), found.strides, is_transposed);
    };
    spec.query_layout = read_in_place(first->inputs[0], 1, false);
    spec.key_layout = read_in_place(first->inputs[1], 2, first->options()[opt::adj_y]);
    spec.value_layout = read_in_place(last_.inputs[1], 2, last_.options()[opt::adj_y]);
    call.inputs.insert(call.inputs.end(), others_.rbegin(), others_.rend());
    return Fusion{absorbed_, {call, false, std::bind_front(attention_step, std::move(spec))}};
  }

 private:
  // The nearest writer that does more than reshape. Null unless the scores keep their number and their rows.
  const ops::Call* absorb_writer_of(const ops::Operand& scores) {
    for (const ops::Operand* next = &scores;;) {
      const Stage* stage = writer_(*next);
      if (!is_plain_float(stage) || next->size() != last_.in().size() || next->rank() == 0 ||
          next->shape().back() != keys_)
        return nullptr;
      absorbed_.push_back(stage);
      if (!ops::is_view(stage->call.node)) return &stage->call;
      next = &stage->call.in();
    }
  }

  const ops::Call* absorb_adjustment(const ops::Call& call) {
    const Binary kind = adjusting_functions.at(call.node.op);
    const bool commutes = kind == Binary::add || kind == Binary::multiply;
    const size_t side =
        commutes && (call.in(0).size() < call.out().size() || !is_plain_float(writer_(call.in(0)))) ? 1 : 0;
    if (!is_empty_mask(call, call.in(1 - side))) {
      others_.push_back(call.inputs[1 - side]);
      adjustments_.push_back(adjustment_of(call, kind, *others_.back()));
    }
    return absorb_writer_of(call.in(side));
  }

  const ops::Call& last_;
  const PrivateWriter& writer_;
  Dim keys_;
  std::vector<const Stage*> absorbed_;
  std::vector<kernels::ScoreAdjustment> adjustments_;  // the last one first
  std::vector<ops::Operand*> others_;
};

}  // namespace

std::optional<Fusion> fuse_attention(const Stage& last, const PrivateWriter& writer) {
  return is_plain_float(&last) && is_plain_product(last.call) ? AttentionMatcher(last.call, writer).match()
                                                              : std::nullopt;
}

}  // namespace opfit::runtime
