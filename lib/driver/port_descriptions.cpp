#include "driver/port_descriptions.hpp"

#include <algorithm>
#include <array>

#include "format/custom/detection.hpp"
#include "format/description.hpp"
#include "format/zip_archive.hpp"
#include "ir/image_input.hpp"
#include "transforms/interface/pixels.hpp"

namespace opfit {
namespace {

using Ports = std::vector<std::unique_ptr<meta::PortT>>;
using Positions = std::vector<std::optional<size_t>>;

template <class Table>
Table& present(std::unique_ptr<Table>& table) {
  return *(table ? table : table = std::make_unique<Table>());
}

// Where each of the names was among the original ports. Equal names keep their order.
Positions positions_among(std::vector<OriginalPorts::Port> original, const std::vector<std::string>& names) {
  Positions positions;
  for (const std::string& name : names) {
    size_t i = 0;
    while (i < original.size() && (original[i].name != name || std::ranges::count(positions, i) > 0)) ++i;
    positions.push_back(i < original.size() ? std::optional(i) : std::nullopt);
  }
  return positions;
}

// False if every port is where it was.
bool rearrange(Ports& ports, std::vector<std::unique_ptr<meta::PortGroupT>>& groups, const Positions& positions,
               size_t original_count, const Tensors& tensors) {
  bool has_moved = positions.size() != original_count;
  Ports moved;
  for (size_t i = 0; i < positions.size(); ++i) {
    const size_t before = positions[i].value_or(SIZE_MAX);
    has_moved |= before != i;
    moved.push_back(before < ports.size() ? std::move(ports[before]) : nullptr);
    if (!moved.back()) present(moved.back()).name = tensors[i]->name;
  }
  std::erase_if(groups, [&](const auto& group) {
    return std::ranges::any_of(
        ports, [&](const auto& lost) { return lost && std::ranges::count(group->ports, lost->name) > 0; });
  });
  ports = std::move(moved);
  return has_moved;
}

// False if it was so already.
bool set_pixel_scaling(meta::PortT& port, const Normalization& scaling) {
  const auto floats = [](const std::vector<double>& values, size_t count, float usual) {
    std::vector<float> all(values.begin(), values.end());
    all.resize(count, values.empty() ? usual : all.front());
    return all;
  };
  const size_t count = std::max({scaling.mean.size(), scaling.deviation.size(), size_t{1}});
  meta::PixelScalingT wanted;
  std::tie(wanted.mean, wanted.deviation) =
      std::pair(floats(scaling.mean, count, 0), floats(scaling.deviation, count, 1));
  meta::PixelScalingT* stored = pixel_scaling_of(port);
  if (stored != nullptr && stored->mean == wanted.mean && stored->deviation == wanted.deviation) return false;
  if (stored != nullptr)
    *stored = wanted;
  else
    present(port.steps.emplace_back()).step.Set(std::move(wanted));
  return true;
}

// The range of stored values is known for 8 bits, and for scaled pixels.
void set_value_range(meta::PortT& port, const Tensor& tensor) {
  port.range.reset();
  const meta::PixelScalingT* scaling = pixel_scaling_of(port);
  if (bit_width(tensor.dtype()) == 8 && tensor.type.is_quantized()) {
    present(port.range).lowest = {tensor.dtype() == DType::INT8 ? -128.0F : 0};
    port.range->highest = {port.range->lowest[0] + 255};
  } else if (scaling != nullptr && is_float(tensor.dtype())) {
    for (size_t i = 0; i < std::min(scaling->mean.size(), scaling->deviation.size()); ++i) {
      present(port.range).lowest.push_back(-scaling->mean[i] / scaling->deviation[i]);
      port.range->highest.push_back((255 - scaling->mean[i]) / scaling->deviation[i]);
    }
  }
}

void describe_image(meta::PortT& port, const Tensor& input) {
  require(channel_axis(input) == 3, "MediaPipe takes images with their channels last, but input ",
          in_quotes(input.name), " is ", open_shape(&input), "; add --channels-last");
  require(input.pixel_scaling || !is_float(input.dtype()), "MediaPipe needs to know how the float input ",
          in_quotes(input.name), " takes pixels; give --mean and --std");
  meta::ImageT image;
  image.colors = input.shape().back() == 3 ? meta::Colors::rgb : meta::Colors::grey;
  if (!port.content || port.content->kind.AsImage() == nullptr) present(port.content).kind.Set(std::move(image));
}

// MediaPipe tells a detector's outputs by these names.
void describe_detection(meta::SubgraphT& graph, meta::PortT& port, size_t part) {
  constexpr std::array names{"location", "category", "score", "number of detections"};
  port.name = names.at(part);
  meta::BoxesT boxes;
  boxes.order = {1, 0, 3, 2};
  boxes.form = meta::BoxForm::edges;
  part == 0 ? present(port.content).kind.Set(std::move(boxes)) : present(port.content).kind.Set(meta::FeaturesT());
  if (part < 3) present(port.content->axes).first = present(port.content->axes).last = 2;
  if (part == 0 && graph.output_groups.empty()) {
    present(graph.output_groups.emplace_back()).name = "detection_result";
    graph.output_groups.back()->ports = {names[0], names[1], names[2]};
  }
}

// The labels are a detector's classes, or else those of the output that has as many scores.
void add_labels(Model& model, Ports& ports, const MetadataRequest& request, size_t detected_classes) {
  require(request.labels.text().find('\0') == std::string_view::npos, "the labels are not UTF-8 text");
  const std::vector<std::string> lines = label_lines(request.labels.text());
  const Tensors& outputs = model.subgraphs.front().outputs();
  auto owner = ports.begin() + static_cast<ptrdiff_t>(detected_classes);
  const bool is_detector = owner != ports.end();
  std::vector<std::string> shapes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    shapes.push_back(cat(open_shape(outputs[i])));
    if (owner == ports.end() && outputs[i]->rank() > 0 && outputs[i]->shape().back() == std::ssize(lines))
      owner = ports.begin() + static_cast<ptrdiff_t>(i);
  }
  require(owner != ports.end() && !lines.empty(), in_quotes(request.labels_name), " has ",
          count_of(lines.size(), "label"), ", but no output has that many classes: ", join(shapes));

  std::vector<ZipEntry> files = model.appended_zip.empty() ? std::vector<ZipEntry>() : read_zip(model.appended_zip);
  const meta::FileRole role = is_detector ? meta::FileRole::value_labels : meta::FileRole::class_labels;
  std::erase_if((*owner)->files, [&](const auto& file) { return file->role == role; });
  present((*owner)->files.emplace_back()).name = request.labels_name;
  (*owner)->files.back()->role = role;
  const std::string text = join(lines, "\n") + (request.labels.text().ends_with(lines.back()) ? "" : "\n");
  std::erase_if(files, [&](const ZipEntry& file) { return file.name == request.labels_name; });
  files.push_back({request.labels_name, Bytes::of(std::vector(text.begin(), text.end()))});
  model.appended_zip = write_zip(files);
}

// An application that reads the metadata gives a uint8 input raw pixels.
void require_raw_pixels(const meta::PortT& port, const Tensor& input) {
  if (input.dtype() != DType::UINT8 || !input.pixel_scaling || pixel_scaling_of(port) == nullptr) return;
  require(transforms::is_uniform(*input.pixel_scaling), "the metadata scales each channel of ", in_quotes(input.name),
          " in its own way, which a uint8 input cannot; add --fold-preprocessing --mean ",
          join(input.pixel_scaling->mean, ","), " --std ", join(input.pixel_scaling->deviation, ","));
}

}  // namespace

OriginalPorts::OriginalPorts(const Model& model) {
  for (const Tensor* input : model.subgraphs.front().inputs()) inputs.push_back({input->name, input->dtype()});
  for (const Tensor* output : model.subgraphs.front().outputs()) {
    outputs.push_back({output->name, output->dtype()});
    if (const Node* node = output->producer();
        node != nullptr && node->is_custom(detection_kind) && node->outputs().size() == 4)
      outputs.back().detection_part = std::ranges::find(node->outputs(), output) - node->outputs().begin();
  }
}

void describe_ports(PassContext& context, const OriginalPorts& original, const transforms::EarlierOutputs& earlier,
                    const std::optional<MetadataRequest>& request) {
  Model& model = context.model;
  const Graph& graph = model.subgraphs.front();
  std::vector<std::string> read, written;
  for (const Tensor* input : graph.inputs()) read.push_back(input->name);
  for (const Tensor* output : graph.outputs())
    written.push_back(earlier.empty() || model.main_index() != 0 ? output->name : std::get<1>(earlier[written.size()]));
  const Positions inputs = positions_among(original.inputs, read), outputs = positions_among(original.outputs, written);

  std::unique_ptr<meta::DescriptionT> description = read_description(model);
  const bool is_new = description == nullptr;
  if (is_new) {
    present(present(description).subgraphs.emplace_back());
    description->oldest_reader = "1.2.0";
  }
  meta::SubgraphT& described = *description->subgraphs.front();
  bool has_changed =
      rearrange(described.inputs, described.input_groups, inputs, original.inputs.size(), graph.inputs());
  has_changed |=
      rearrange(described.outputs, described.output_groups, outputs, original.outputs.size(), graph.outputs());
  if (is_new && !request) {
    if (has_changed && drop_description(model))
      context.warn(
          "the metadata entry 'TFLITE_METADATA' was dropped, since it cannot be read, and so cannot be updated");
    return;
  }
  if (std::ranges::count(inputs, std::optional<size_t>()) == std::ssize(inputs)) described.input_steps.clear();
  if (std::ranges::count(outputs, std::optional<size_t>()) == std::ssize(outputs)) {
    described.output_steps.clear();
    described.extensions.clear();
  }

  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = *graph.inputs()[i];
    meta::PortT& port = *described.inputs[i];
    if (request && channel_axis(input) != 0 && (input.rank() == 4 || input.pixel_scaling)) describe_image(port, input);
    const bool is_rescaled = input.pixel_scaling && (request || pixel_scaling_of(port) != nullptr) &&
                             set_pixel_scaling(port, *input.pixel_scaling);
    const bool is_retyped = inputs[i] && original.inputs[inputs[i].value_or(0)].dtype != input.dtype();
    if (is_retyped) require_raw_pixels(port, input);
    if (is_rescaled || is_retyped) set_value_range(port, input);
    has_changed |= is_rescaled || is_retyped;
  }
  size_t detected_classes = outputs.size();
  for (size_t i = 0; i < outputs.size(); ++i) {
    meta::PortT& port = *described.outputs[i];
    const OriginalPorts::Port before =
        outputs[i] ? original.outputs[outputs[i].value_or(0)] : OriginalPorts::Port{"", graph.outputs()[i]->dtype()};
    if (before.dtype != graph.outputs()[i]->dtype()) {
      set_value_range(port, *graph.outputs()[i]);
      has_changed = true;
    }
    if (before.detection_part == 1U) detected_classes = i;
    if (!request || port.content) continue;
    before.detection_part ? describe_detection(described, port, before.detection_part.value_or(0))
                          : present(port.content).kind.Set(meta::FeaturesT());
  }
  if (request && !request->labels_name.empty()) add_labels(model, described.outputs, *request, detected_classes);
  if (has_changed || request) write_description(model, *description);
}

}  // namespace opfit
