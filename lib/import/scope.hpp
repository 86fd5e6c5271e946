#pragma once

#include <unordered_map>

#include "import/tracing.hpp"
#include "import/value.hpp"

namespace opfit::importer {

// One subgraph while it is built. The functions of math.hpp add to the scope that is current on their thread.
class Scope {
 public:
  class Entered {
   public:
    explicit Entered(Scope& scope);
    ~Entered();
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;

   private:
    Scope* outer_;
  };

  // What the quantised operators need to know of a tensor, beyond its type.
  struct Notes {
    bool has_nibbles = false;  // the file stores it in 4 bits
    // For the result of DynamicQuantizeLinear: its input and other results. For the sums of an integer layer on that
    // result: the layer on the float input with weights of scale 1, the input's scale, and an axis other than 0.
    Value unrounded;
    Value scale;
    Value zero_point;
    int64_t channel_axis = 0;
  };
  std::unordered_map<const Tensor*, Notes> notes;

  // The first scope of a model is for its main subgraph.
  explicit Scope(Model& model);
  static Scope& current();
  // For a branch or a loop's body. It lives as long as this scope.
  Scope& add_inner();
  // Gives up an inner scope, and with it the subgraphs that were finished since it began.
  void discard();

  Builder builder() { return Builder(editor_); }
  Editor& editor() { return editor_; }

  // A tensor of the file. The limit on new constants grows with it.
  Value add_stored(const Array& array);
  Value add_input(Type type, DimNames dim_names = {});
  // The value's tensor here. A constant of another scope is copied; any other value becomes one more input.
  Tensor* local(const Value& value);
  // The outer values behind those inputs: all, or those that the outputs need.
  const Values& captured() const { return captured_; }
  Values captured_by(const Values& outputs);

  // Adds a node, and folds it if its results are known. `sizes` are for an output whose shape is a computed input.
  Values add(Operation operation, const Values& inputs, std::vector<Result> results,
             const std::optional<Sizes>& sizes = {});

  // The length of a dynamic axis. It is read from the first tensor that had it, once for all that share its name.
  Size size_of(const Value& x, int axis);

  bool is_known(const Tensor* tensor) const { return tensor->is_constant() || postponed_.contains(tensor); }
  Array value_of(Tensor* tensor);
  const Trace* trace_of(const Tensor* tensor) const;

  // The nodes added from now on are for the next ONNX node, and are named after `stem`.
  void begin_step(std::string_view stem);
  // Names a tensor that was made in this step and has no name yet.
  void name(const Value& value, std::string_view text);
  // Writes what the outputs need to the model's subgraph. Inputs and outputs take the names, if any are given.
  void finish(const Values& outputs, const std::vector<std::string_view>& input_names = {},
              const std::vector<std::string_view>& output_names = {});
  // The same for an inner scope, which gives the index of its new subgraph. A loop's body passes its last
  // `unchanged` inputs on, as further outputs.
  int64_t finish_inner(const Values& inputs, const Values& outputs, size_t unchanged = 0);

 private:
  struct Step {
    size_t first_tensor;
    std::string_view stem;
  };

  Tensor* folded(Tensor* output, const Array& value);
  void fold(const Node& node, Tensors& outputs);
  void note_axes(Tensor* tensor);
  std::string key_for(const Operation& operation, const Tensors& inputs, const std::vector<Result>& results) const;
  Tensors distinct(const Values& outputs);
  void write(Graph& graph, const Tensors& inputs, const Tensors& results,
             const std::vector<std::string_view>& input_names, const std::vector<std::string_view>& output_names);
  size_t step_of(const Tensor* tensor) const;

  Model& model_;
  size_t earlier_subgraphs_;
  Graph draft_;
  Editor editor_{draft_};
  std::list<Scope> inner_;
  Values captured_;
  std::unordered_map<const Tensor*, Tensor*> locals_;
  std::unordered_map<const Tensor*, Trace> traces_;
  // Constants that are cheaper to compute than to store. Their values are kept once another constant has needed them.
  std::unordered_map<const Tensor*, std::optional<Array>> postponed_;
  std::unordered_map<DimName, std::pair<Tensor*, int>> first_axes_;
  // By operation and inputs, for nodes on constants and sizes. Every layer of a transformer asks for the same mask.
  std::unordered_map<std::string, Values> repeated_;
  std::vector<Step> steps_{{0, ""}};
  std::unordered_map<const Tensor*, std::string_view> names_;
};

}  // namespace opfit::importer
