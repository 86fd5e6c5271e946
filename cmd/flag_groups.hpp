// The flags that several commands have. CLI11 is slow to compile, so this is a part of command_line.cpp alone.
#pragma once

#include <CLI/CLI.hpp>

#include "cmd/commands.hpp"
#include "cmd/config_values.hpp"
#include "targets/target_file.hpp"

namespace opfit::cmd {

inline void add_examples(CLI::App& app, const std::vector<std::string>& commands) {
  app.footer(cat("Examples:\n  opfit ", join(commands, "\n  opfit ")));
}

template <class Value>
CLI::Validator one_of(const std::map<std::string, Value>& choices) {
  std::vector<std::string> words;
  for (const auto& choice : choices) words.push_back(choice.first);
  return CLI::IsMember(words);
}

// An option that may be repeated, with one value each time.
template <class Value>
CLI::Option* add_repeated(CLI::App& app, const std::string& flag, std::vector<Value>& values, const std::string& help,
                          const std::string& type) {
  return app.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
}

inline void add_runtime_flags(CLI::App& app, api::RunOptions& run, bool has_rounding = true) {
  app.add_option("--threads", run.threads, "Threads to run on (default 1; to quantise or verify, every core)")
      ->check(CLI::Range(1, 256));
  app.add_option("--isa", run.isa, "Instruction set, of those that this CPU has (default the best)")
      ->check(one_of(isas_by_name()));
  if (has_rounding)
    app.add_option("--rounding", run.rounding,
                   "How quantised operators round (default away-from-zero, as the reference kernels), or float16 for "
                   "floats as on a phone's GPU")
        ->check(one_of(roundings_by_name()));
  app.add_option("--memory-limit", run.memory_limit, "Most bytes for running a model (default 8GiB)")
      ->transform(CLI::AsSizeValue(false));
  app.add_option("--loop-limit", run.loop_limit, "Most subgraph calls in one run (default 1000000)")
      ->check(CLI::PositiveNumber);
  app.add_option(
         "--work-limit", run.work_limit,
         "Most operations in one run (default 1e14; to verify on generated inputs, what the stored shapes call for)")
      ->check(CLI::PositiveNumber);
}

inline void add_pixel_flags(CLI::App& app, std::vector<double>& mean, std::vector<double>& deviation, std::string& fit,
                            bool& is_bgr) {
  app.add_option("--photo-fit", fit, "How a photo gets the input's proportions (default stretch)")
      ->check(one_of(photo_fits_by_name()));
  app.add_flag("--bgr", is_bgr, "Give photos as blue, green, red");
  add_repeated(app, "--mean", mean, "Subtract this from pixels of 0 to 255: one value, or R,G,B", "M")->delimiter(',');
  add_repeated(app, "--std", deviation, "Then divide by this: one value, or R,G,B", "S")->delimiter(',');
}

inline void add_input_shapes(CLI::App& app, const std::function<void(InputShape)>& add, const std::string& help) {
  const auto parse = [add](const std::vector<std::string>& texts) {
    try {
      for (const std::string& text : texts) add(InputShape::parse(text));
    } catch (const Error& error) {
      throw UsageError(cat("--input-shape: ", error.what()));
    }
  };
  app.add_option_function<std::vector<std::string>>("--input-shape", parse, help)
      ->type_name("NAME=1,224,224,3")
      ->allow_extra_args(false);
}

inline void add_onnx_shapes(CLI::App& app, std::vector<InputShape>& shapes) {
  add_input_shapes(
      app, [&shapes](InputShape shape) { shapes.push_back(std::move(shape)); }, "Fix an ONNX model's dynamic axes");
}

inline void add_signature(CLI::App& app, std::string& key, const std::string& help) {
  app.add_option("--signature", key, help)->type_name("KEY");
}

inline void add_input_flags(CLI::App& app, InputSetup& setup, const std::string& help, bool has_rounding = true) {
  app.add_option("--input", setup.input_files, help)->type_name("FILE");
  add_signature(app, setup.signature, "Use only this signature (default serving_default, or the first subgraph)");
  add_pixel_flags(app, setup.mean, setup.deviation, setup.photo_fit, setup.is_bgr);
  add_runtime_flags(app, setup.run, has_rounding);
}

inline void add_run_setup(CLI::App& app, RunSetup& setup) {
  app.add_option("model", setup.model, "A TFLite, Circle or ONNX file, or a bundle")->required()->type_name("FILE");
  add_input_flags(app, setup, "An .npz, or one .npy, photo or raw file for each input, or a folder (default random)");
  app.add_option("--input-prefix", setup.input_prefix, "Read raw inputs from PREFIX0, PREFIX1 and so on")
      ->type_name("PREFIX")
      ->excludes("--input");
  add_input_shapes(
      app, [&setup](InputShape shape) { setup.input_shapes.push_back(std::move(shape)); }, "Resize an input");
}

inline void add_tolerance_flags(CLI::App& app, std::optional<double>& share, std::optional<int64_t>& steps) {
  app.add_option("--tolerance", share, "For floats, as a share of each output's peak (default 1e-4)")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--steps", steps, "Tolerance for quantised outputs (default 0)")->check(CLI::NonNegativeNumber);
}

inline CLI::Option* add_target(CLI::App& app, const std::string& flag, std::string& chosen, const std::string& help) {
  return app.add_option(flag, chosen, help)
      ->type_name(cat("TEXT:{", join(targets::builtin_target_names(), ","), "}|FILE.toml"));
}

// Those that say what the model becomes.
inline void add_transform_flags(CLI::App& app, api::ConvertOptions& options) {
  add_target(app, "--target", options.target, "The backend that the model must fit");
  app.add_flag("--exact", options.exact, "Use no rewrite that changes a value, even for infinite inputs");
  add_signature(app, options.signature, "Keep only this signature");
  app.add_option("--state", options.state,
                 "Keep state between runs (the default), make it inputs and outputs, or reset it for each run")
      ->check(one_of(state_modes_by_name()));
  app.add_flag("--io-int32", options.io_int32, "Narrow int64 inputs and outputs to int32");
  add_input_shapes(
      app, [&options](const InputShape& given) { options.input_shapes[given.input] = given.shape; },
      "Fix an input's shape, and every shape that follows from it");
  add_repeated(app, "--keep-custom", options.keep_custom, "Leave this custom operator as it is", "NAME");
  add_repeated(app, "--from", options.from, "Start the model at this tensor, which becomes an input", "TENSOR");
  add_repeated(app, "--until", options.until, "End the model at this tensor, which becomes an output", "TENSOR");
  app.add_option("--quantize", options.quantize, "Quantise a float model")->check(one_of(quantizer::modes_by_name()));
  app.add_option("--calibration", options.calibration, "Samples: an .npy, an .npz, or a folder of these or of photos")
      ->type_name("PATH");
  add_pixel_flags(app, options.mean, options.stddev, options.photo_fit, options.bgr);
  app.add_option("--min-snr", options.min_snr,
                 "The signal-to-noise ratio that each quantised output needs (default 6; -99 for none)")
      ->type_name("DB");
  app.add_option("--min-agreement", options.min_agreement,
                 "The share of top classes or detections that must stay the same")
      ->type_name("SHARE");
  app.add_option("--truth", options.truth, "The true class of each sample, for top-1 accuracy")->type_name("FILE");
  add_repeated(app, "--precision", options.precision, "Give the operators that match this type, as in 'head/*=int16'",
               "PATTERN=TYPE");
  app.add_flag("--per-tensor", options.per_tensor, "Give each layer's weights one scale");
  add_repeated(app, "--feedback", options.feedback, "This output is the next run's input, so samples are a stream",
               "OUTPUT=INPUT");
  app.add_option("--input-type", options.input_type, "The type of float and quantised inputs")
      ->check(one_of(port_types_by_name()));
  app.add_option("--output-type", options.output_type, "The type of float and quantised outputs")
      ->check(one_of(port_types_by_name()));
  app.add_flag("--channels-last", options.channels_last, "Change NCHW image inputs and outputs to NHWC");
  app.add_flag("--fold-preprocessing", options.fold_preprocessing,
               "Move --mean, --std and --bgr into the model, so that it takes raw RGB");
  add_repeated(app, "--rename-output", options.rename_output, "Give an output a new name, in the signature too",
               "OLD=NEW");
  add_repeated(app, "--output-order", options.output_order, "Put these outputs first", "NAME,NAME")->delimiter(',');
  app.add_flag("--metadata", options.metadata, "Write the metadata that MediaPipe needs, with --mean and --std");
  app.add_option("--labels", options.labels, "Add these class names, one on each line, to the metadata")
      ->type_name("FILE");
  app.add_option("--runtime-version", options.runtime_version, "Use only operators that this TensorFlow Lite has")
      ->type_name("2.14");
  app.add_option("--max-arena", options.max_arena, "For tflite-micro: reorder and tile the model to run in this arena")
      ->type_name("BYTES|min");
  app.add_option("--max-flash", options.max_flash, "The largest that the file may be, such as 1M")->type_name("BYTES");
  app.add_flag("--strip", options.strip, "Remove names, descriptions, metadata and label files");
}

// CLI11 reads a file only for the program as a whole, so this hands its keys on to the command.
class CommandConfig : public CLI::ConfigTOML {
 public:
  // The file is read once, into `config`. The flags of the `matches` among its patterns override the others.
  CommandConfig(const CLI::App& program, std::optional<cmd::Config>& config, std::vector<size_t> matches)
      : program_(program), config_(config), matches_(std::move(matches)) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    const CLI::App& command = *program_.get_subcommands().at(0);
    const auto path = program_.get_config_ptr()->as<std::string>();
    const cmd::Config& config = config_ ? *config_ : config_.emplace(read_config(file, path, command.get_name()));
    std::vector<std::pair<std::string, std::vector<std::string>>> flags(config.flags.begin(), config.flags.end());
    for (const size_t match : matches_) std::ranges::copy(config.models[match].second, std::back_inserter(flags));

    std::vector<CLI::ConfigItem> found;
    for (const auto& [key, words] : flags) {
      std::string name = key;
      const auto is_table = [&](const CLI::App* other) { return name == cat("[", other->get_name(), "]"); };
      if (!program_.get_subcommands(is_table).empty()) continue;
      if (command.get_option_no_throw("--" + name) == nullptr) std::ranges::replace(name, '_', '-');
      if (command.get_option_no_throw("--" + name) == nullptr || name == "config")
        throw UsageError(cat(printable(path), ": ", command.get_name(), " has no flag ", in_quotes(name)));
      std::erase_if(found, [&](const CLI::ConfigItem& earlier) { return earlier.name == name; });
      if (!words.empty() && words != std::vector<std::string>{"false"})
        found.push_back({{command.get_name()}, name, words});
    }
    return found;
  }

 private:
  const CLI::App& program_;
  std::optional<cmd::Config>& config_;
  std::vector<size_t> matches_;
};

}  // namespace opfit::cmd
