#include "evaluate/sample_files.hpp"

#include <array>
#include <mutex>

#include "base/files.hpp"
#include "evaluate/sample_folders.hpp"
#include "evaluate/tensor_io.hpp"
#include "format/image.hpp"
#include "format/model_paths.hpp"
#include "format/tensor_files.hpp"
#include "format/wav.hpp"
#include "ir/real_values.hpp"

namespace opfit {
namespace {

// An array for each input, with samples along the first axis.
class SampleStack {
 public:
  SampleStack(const EntryPoint& entry, const std::vector<NamedArray>& arrays, Normalization normalization)
      : graph_(entry.graph),
        inputs_(entry.graph->inputs()),
        arrays_(inputs_.size()),
        normalization_(std::move(normalization)) {
    require(arrays.size() == inputs_.size(), "it has ", count_of(arrays.size(), "array"), ", but the model has ",
            count_of(inputs_.size(), "input"), inputs_.size() > 1 ? "; save them all in an .npz, by name" : "");
    for (size_t i = 0; i < arrays.size(); ++i) {
      const size_t position = arrays[i].name.empty() || arrays.size() == 1 ? i : entry.input_named(arrays[i].name);
      require(arrays_[position].data.empty(), "input ", in_quotes(inputs_[position]->name), " is given twice");
      arrays_[position] = arrays[i].array;
      const size_t count = count_samples(*inputs_[position], arrays[i].array);
      require(i == 0 || count == count_, "it has ", count_of(count, "sample"), " for input ",
              in_quotes(inputs_[position]->name), ", but ", count_, " for another");
      count_ = count;
    }
  }

  size_t count() const { return count_; }

  std::vector<Array> at(size_t sample) const {
    std::vector<Array> values;
    for (const Array& all : arrays_) {
      const Tensor& input = *inputs_[values.size()];
      const Type type = all.type.with_shape(sample_shape(input, all.type.shape));
      const Bytes stored = all.data.slice(sample * type.byte_size(), type.byte_size());
      const Array own{type, Bytes::of(std::vector(stored.span().begin(), stored.span().end()))};
      release_pages(stored);
      values.push_back(is_normalized(*graph_, input, normalization_) ? normalized_input(input, own, normalization_)
                       : type.dtype == input.dtype() ? Array{input.type.with_shape(type.shape), own.data}
                                                     : converted(own, input.dtype(), input.quant()));
    }
    return values;
  }

 private:
  static Shape sample_shape(const Tensor& input, const Shape& all) {
    if (all.rank() > input.rank()) return all.without(0);
    if (all.rank() + 1 == input.rank()) return all.with_inserted(0, 1);
    return all.empty() || all.rank() != input.rank() ? all : all.with(0, input.is_dynamic(0) ? 1 : input.shape()[0]);
  }

  size_t count_samples(const Tensor& input, const Array& all) const {
    const Shape shape = sample_shape(input, all.type.shape);
    const auto allows = [](Dim wanted, Dim found) { return wanted == dynamic_dim || wanted == found; };
    const DType given = all.type.dtype;
    const bool converts =
        given == input.dtype() || is_normalized(*graph_, input, normalization_) ||
        (is_float(given) ? is_float(input.dtype()) || input.type.is_quantized()
                         : is_integer(given) && is_integer(input.dtype()) && !input.type.is_quantized());
    const Shape& stacked = all.type.shape;
    const bool is_batch = stacked.rank() == shape.rank() && !shape.empty() && shape[0] > 0;
    const Dim count = stacked.rank() > shape.rank() ? stacked[0] : is_batch ? stacked[0] / shape[0] : 1;
    if (!converts || count == 0 || !std::ranges::equal(open_shape(&input), shape, allows))
      fail("input ", in_quotes(input.name), " expects samples of ", input.dtype(), open_shape(&input), ", found ",
           all.type, !converts && takes_images(input) ? "; for pixels, give --mean and --std" : "");
    return count;
  }

  const Graph* graph_;
  Tensors inputs_;
  std::vector<Array> arrays_;
  Normalization normalization_;
  size_t count_ = 0;
};

// Numbers the samples of several stacks, and keeps only the last that was used.
SampleSet chained(size_t stacks, const std::function<SampleStack(size_t)>& open,
                  const std::function<std::string(size_t)>& name_of_stack) {
  struct State {
    std::vector<size_t> firsts{0};
    std::mutex mutex;
    std::shared_ptr<const SampleStack> last;
    size_t last_index = 0;

    size_t stack_of(size_t sample) const { return std::ranges::upper_bound(firsts, sample) - firsts.begin() - 1; }
  };
  const auto state = std::make_shared<State>();
  const auto stack_at = [=](size_t index) {
    const std::scoped_lock lock(state->mutex);
    if (!state->last || state->last_index != index) state->last = std::make_shared<SampleStack>(open(index));
    state->last_index = index;
    return state->last;
  };
  for (size_t i = 0; i < stacks; ++i) state->firsts.push_back(state->firsts.back() + stack_at(i)->count());
  const auto at = [=](size_t sample) {
    const size_t stack = state->stack_of(sample);
    return stack_at(stack)->at(sample - state->firsts[stack]);
  };
  const auto name = [=](size_t sample) {
    const size_t stack = state->stack_of(sample);
    return cat("sample ", sample - state->firsts[stack], " of ", name_of_stack(stack));
  };
  return {state->firsts.back(), at, name};
}

SampleSet array_samples(const EntryPoint& entry, const std::vector<std::string>& paths,
                        const Normalization& normalization) {
  const auto open = [=](size_t index) {
    const Bytes file = read_file(paths[index]);
    return within([&] { return shown_path(paths[index]); },
                  [&] {
                    const TensorFileKind kind = tensor_file_kind(file);
                    require(kind != TensorFileKind::raw, "it is not an .npy, an .npz, a JPEG, a PNG, a WebP or a BMP");
                    return SampleStack(
                        entry,
                        kind == TensorFileKind::npz ? read_npz(file) : std::vector<NamedArray>{{"", read_npy(file)}},
                        normalization);
                  });
  };
  return chained(paths.size(), open, [=](size_t index) { return shown_path(paths[index]); });
}

// 16-bit pixels that keep their values are on another scale than 8-bit ones.
void require_one_bit_depth(const std::vector<std::string>& paths) {
  std::array<std::string, 2> examples;
  for (const std::string& path : paths) examples[is_16_bit_image(read_file(path)) ? 1 : 0] = path;
  if (!examples[0].empty() && !examples[1].empty())
    fail(shown_path(examples[1]), " has 16-bit pixels, but ", shown_path(examples[0]),
         " has 8-bit ones; save all the photos with the same depth");
}

std::string scaling_warning(const Tensor& input, const Normalization& normalization, bool has_16_bit_values) {
  if (!photo_normalization(input, normalization).empty() || !is_float(input.dtype())) return "";
  return cat("the model's metadata has no mean and std, so pixels go from 0 to ", has_16_bit_values ? 65535 : 255,
             "; if it expects -1 to 1, or 0 to 1, give --mean and --std");
}

SampleSet photo_samples(const EntryPoint& entry, const std::vector<std::string>& paths,
                        const Normalization& normalization, const std::shared_ptr<PhotoCache>& cache) {
  const Tensors& inputs = entry.graph->inputs();
  require(inputs.size() == 1, "photos can feed only one input, but the model has ", inputs.size(), "; use .npz files");
  const bool keeps_16_bits = keeps_16_bit_values(*inputs[0], normalization);
  if (keeps_16_bits) require_one_bit_depth(paths);
  const size_t batch = images_in(*inputs[0]);
  const auto at = [=, input = inputs[0]](size_t sample) {
    const std::span own = std::span(paths).subspan(sample * batch, std::min(batch, paths.size() - sample * batch));
    return std::vector{photo_input(*input, {own.begin(), own.end()}, normalization, cache.get())};
  };
  return {.count = (paths.size() + batch - 1) / batch,
          .at = at,
          .name = [=](size_t sample) { return shown_path(paths[sample * batch]); },
          .warning = scaling_warning(*inputs[0], normalization, keeps_16_bits && is_16_bit_image(read_file(paths[0]))),
          .photos = paths};
}

// The recordings, one after another, in frames of the input's size.
SampleSet sound_samples(const EntryPoint& entry, const std::vector<std::string>& paths) {
  const Tensors& inputs = entry.graph->inputs();
  require(inputs.size() == 1, "WAV files can feed only one input, but the model has ", inputs.size(),
          "; name its state with --feedback, or use .npz files");
  const Type type = inputs[0]->type;
  const size_t length = type.shape.elements();
  require(length > 1 && std::ranges::max(type.shape) == type.shape.elements() &&
              (type.is_real() || type.dtype == DType::INT16),
          "input ", in_quotes(inputs[0]->name), " is ", type.dtype, open_shape(inputs[0]),
          ", but a WAV file needs one row of audio samples of a fixed length");
  const auto all = std::make_shared<Sound>();
  for (const std::string& path : paths) {
    const Sound sound = within([&] { return shown_path(path); }, [&] { return read_wav(read_file(path)); });
    require(all->rate == 0 || sound.rate == all->rate, shown_path(path), " has ", sound.rate, " samples a second, but ",
            shown_path(paths[0]), " has ", all->rate);
    all->rate = sound.rate;
    all->samples.insert(all->samples.end(), sound.samples.begin(), sound.samples.end());
  }
  require(all->samples.size() >= length, "the sound is shorter than the model's input, which takes ", length,
          " samples");
  const Type stored = type.is_real() ? type : Type{type.dtype, type.shape, Quantization::per_tensor(0x1p-15F, 0)};
  return {.count = all->samples.size() / length,
          .at =
              [=](size_t frame) {
                return std::vector<Array>{
                    {type, from_real_values(stored, std::span(all->samples).subspan(frame * length, length)).data}};
              },
          .name = [](size_t frame) { return cat("frame ", frame, " of the sound"); }};
}

bool is_sound_file(const std::string& path) { return is_plain_file(path) && is_wav(read_file(path)); }

bool is_photo_file(const std::string& path) { return is_plain_file(path) && is_image(read_file(path)); }

}  // namespace

SampleSet open_samples(const EntryPoint& entry, const std::string& path, const Normalization& normalization,
                       const std::shared_ptr<PhotoCache>& cache) {
  if (is_photo_file(path)) return photo_samples(entry, {path}, normalization, cache);
  if (is_sound_file(path)) return sound_samples(entry, {path});
  if (!is_folder(path)) return array_samples(entry, {path}, normalization);
  const auto [photos, arrays, sounds, unreadable_photos, skipped_files] = list_samples(path);
  SampleSet samples = !sounds.empty()  ? sound_samples(entry, sounds)
                      : arrays.empty() ? photo_samples(entry, photos, normalization, cache)
                                       : array_samples(entry, arrays, normalization);
  samples.skipped_files = skipped_files;
  if (!photos.empty() && !unreadable_photos.empty())
    samples.warning =
        cat("only JPEG, PNG, WebP and BMP are read, which leaves out ", count_of(unreadable_photos.size(), "photo"),
            ", such as ", shown_path(unreadable_photos[0]), samples.warning.empty() ? "" : ". Also, ", samples.warning);
  return samples;
}

SampleSet samples_in(const EntryPoint& entry, const std::vector<std::vector<NamedArray>>& items,
                     const Normalization& normalization) {
  const auto name = [](size_t index) { return cat("item ", index); };
  return chained(
      items.size(),
      [=](size_t index) {
        return within([&] { return name(index); }, [&] { return SampleStack(entry, items[index], normalization); });
      },
      name);
}

SampleSet open_inputs(const EntryPoint& entry, const std::vector<std::string>& paths,
                      const Normalization& normalization, bool quantizes) {
  if (paths.size() == 1 && (is_folder(paths[0]) || is_photo_file(paths[0]) || is_sound_file(paths[0])))
    return open_samples(entry, paths[0], normalization);
  try {
    return {1, [inputs = load_inputs(entry, paths, normalization, quantizes)](size_t) { return inputs; },
            [name = shown_path(paths[0])](size_t) { return name; }};
  } catch (const Error&) {
    try {
      if (paths.size() == 1 && is_plain_file(paths[0]))
        if (SampleSet several = open_samples(entry, paths[0], normalization); several.count > 1) return several;
    } catch (const Error&) {  // the first message is the clearer one
    }
    throw;
  }
}

}  // namespace opfit
