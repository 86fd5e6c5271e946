#include "cmd/command_line.hpp"

#include "cmd/circle2circle_flags.hpp"
#include "cmd/console.hpp"
#include "cmd/flag_groups.hpp"

namespace opfit::cmd {
namespace {

std::string version_text() {
  std::vector<std::string_view> names;
  for (const kernels::Isa isa : kernels::runnable_isas()) names.push_back(name_of(isa));
  return cat("opfit " OPFIT_VERSION "\ninstruction sets: ", join(names), "; using ", names.back());
}

void add_check(CLI::App& app, CheckCommand& command) {
  app.description("Show what does not fit a backend, why, and whether convert can fix it");
  add_examples(app, {"check model.tflite", "check model.tflite --target tim-vx", "check models/ --target gpu"});
  app.add_option("models", command.models, "TFLite, Circle or ONNX files, or folders of them")
      ->required()
      ->type_name("FILE");
  add_transform_flags(app, command.options);
  app.add_flag("--json", command.json, "Print JSON, with the backend's call for every node");
}

void add_inspect(CLI::App& app, InspectCommand& command) {
  app.description("Show what a model holds");
  add_examples(app, {"inspect model.tflite", "inspect model.tflite --tensors | grep logits",
                     "inspect model.tflite --dot | dot -Tsvg > model.svg"});
  app.add_option("model", command.model, "A TFLite, Circle or ONNX file, or a bundle")->required()->type_name("FILE");
  add_signature(app, command.signature, "Show only this signature and what it calls");
  add_onnx_shapes(app, command.input_shapes);
  app.add_flag("--tensors", command.listing.tensors, "List every tensor");
  app.add_flag("--operators", command.listing.operators, "List every operator, with its version and options");
  app.add_option("--report", command.report, "Write a page that draws the graph")->type_name("FILE.html");
  app.add_flag("--json", command.json, "Print JSON");
  app.add_flag("--dot", command.dot, "Print the graph for Graphviz")->excludes("--json", "--tensors", "--operators");
}

void add_targets(CLI::App& app, TargetsCommand& command) {
  app.description("List the targets, or show one's operators, rules and rewrites");
  add_examples(app, {"targets mlu", "targets tim-vx --toml > board.toml"});
  CLI::Option* name = add_target(app, "name", command.name, "A target");
  app.add_flag("--toml", command.toml, "Print the target's file, to start your own from")->needs(name);
}

void add_circle2circle_flags(CLI::App& app, api::ConvertOptions& options) {
  for (const char* custom : {"add", "batchmatmul", "matmul", "max_pool_with_argmax", "splitv"})
    app.add_flag(cat("--resolve_customop_", custom))
        ->description("Always done")
        ->group("Accepted for Samsung ONE's scripts");
  // An empty group keeps a flag out of the help.
  for (const char* name : simplifier_flags)
    app.add_flag_callback(cat("--", name), [&options] { options.optimize = true; })->group("");
  for (const char* name : missing_flags)
    app.add_flag_callback(cat("--", name),
                          [name] {
                            throw UsageError(cat("opfit lacks circle2circle's --", name,
                                                 "; leave it out, or use --target onert to fit that runtime"));
                          })
        ->group("");
}

ConvertCommand::Flags flags_of(const CLI::App& app, const ConvertCommand& command) {
  const std::set<std::string> others{"paths",    "--out-dir", "--jobs",    "--resume",  "--report",
                                     "--target", "--config",  "--threads", "--verbose", "--quiet"};
  ConvertCommand::Flags flags{command.options, app.get_option("--target")->results()};
  for (const CLI::Option* option : app.get_options()) {
    const std::string name = option->get_lnames().empty() ? "paths" : "--" + option->get_lnames()[0];
    if (others.contains(name)) continue;
    for (const std::string& value : option->results())
      flags.words.push_back(option->get_expected_max() == 0 ? name : cat(name, "=", value));
  }
  return flags;
}

void add_convert(CLI::App& app, ConvertCommand& command) {
  api::ConvertOptions& options = command.options;
  app.description("Rewrite a model and write it as Circle, TFLite or ONNX");
  add_examples(app, {"convert in.tflite out.circle --verify",
                     "convert in.onnx out.tflite --channels-last --verify --input x.npz --expected y.npz",
                     "convert in.tflite out.tflite --target xnnpack --strict --input-shape image=1,224,224,3",
                     "convert in.tflite out.tflite --quantize int8 --calibration photos/ --mean 127.5 --std 127.5",
                     "convert models/ --out-dir converted/ -j 4 --report report.html"});
  app.add_option("paths", command.paths,
                 "IN OUT, or with --out-dir any files and folders; - is standard input or output")
      ->required()
      ->type_name("FILE");
  CLI::Option* batch =
      app.add_option("--out-dir", command.out_dir, "Convert every input into this folder")->type_name("DIR");
  app.add_option("-j,--jobs", command.jobs, "Models to convert at once (default 1)")
      ->check(CLI::Range(1, 256))
      ->needs(batch);
  app.add_flag("--resume", command.resumes, "Skip the outputs that an earlier --resume left up to date")->needs(batch);
  app.add_option("--to", options.to,
                 "Output format (default by the extension of OUT; with --out-dir, the target's, or circle)")
      ->check(one_of(formats_by_name()));
  app.add_option("--opset", options.opset,
                 "For ONNX: from 11 to 23 (default the target's, or 13, or 16 if the model needs it)");
  app.add_flag("--channels-first", options.channels_first,
               "For ONNX: inputs of rank 4 take batch, channels, height, width");
  add_transform_flags(app, options);
  app.get_option("--target")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->description("The backend that the model must fit; with --out-dir, repeat it for several");
  add_repeated(app, "--only", options.only, "Of the models in a bundle, convert only this one", "NAME");
  app.add_flag("--strict", options.strict, "Write nothing unless the model fits the target completely");
  app.add_option("--report", command.report, "Write a report of the conversion")->type_name("FILE.json|FILE.html");
  app.add_flag("--optimize", options.optimize, "Simplify the graph; a target does so anyway");
  add_circle2circle_flags(app, options);
  app.add_flag("--verify", options.verify, "Run both models, and write only if they agree");
  add_repeated(app, "--input", options.input, "Inputs to verify with (default generated ones)", "FILE");
  app.add_option("--expected", options.expected, "The source framework's results for --input, to verify against")
      ->type_name("FILE.npz");
  add_tolerance_flags(app, options.tolerance, options.steps);
  add_runtime_flags(app, options.run);
}

void add_run(CLI::App& app, RunCommand& command) {
  app.description("Run a model on opfit's own runtime");
  add_examples(app, {"run model.circle --input inputs.npz --output outputs.npz",
                     "run model.tflite --input cat.jpg --mean 127.5 --std 127.5 --dequantize-outputs"});
  add_run_setup(app, command);
  app.add_option("--output", command.output_file, "An .npz to write (default a summary of each output)")
      ->type_name("FILE");
  app.add_option("--output-prefix", command.output_prefix, "Write raw outputs to PREFIX0, PREFIX1 and so on")
      ->type_name("PREFIX")
      ->excludes("--output");
  add_repeated(app, "--tensor", command.tensors, "Give this tensor too, after the outputs", "TENSOR");
  app.add_flag("--all-tensors", command.gives_all_tensors, "Give every computed tensor too")->excludes("--tensor");
  app.add_flag("--quantize-inputs", command.converts_inputs, "Take floats for quantised inputs");
  app.add_flag("--dequantize-outputs", command.dequantizes, "Give floats for quantised tensors");
}

void add_bench(CLI::App& app, BenchCommand& command) {
  app.description("Time a model on opfit's own runtime");
  add_examples(app, {"bench model.tflite --threads 2 --profile"});
  add_run_setup(app, command);
  app.add_option("--runs", command.runs, "Timed runs (default as many as fit a second)")
      ->check(CLI::Range(1, 10'000'000));
  app.add_flag("--profile", command.profiles, "Add the time, kernel and GMAC/s of each operator");
  app.add_flag("--json", command.json, "Print JSON");
}

void add_model_pair(CLI::App& app, ModelPair& command, bool has_rounding) {
  app.add_option("A", command.expected, "The reference model")->required()->type_name("FILE");
  app.add_option("B", command.found, "The model to check")->required()->type_name("FILE");
  add_input_flags(app, command, "Inputs, as for run (default generated ones)", has_rounding);
  add_onnx_shapes(app, command.input_shapes);
  app.add_flag("--json", command.json, "Print JSON");
}

void add_verify(CLI::App& app, VerifyCommand& command) {
  app.description("Run two models on the same inputs, and show where they first differ");
  add_examples(app, {"verify model.tflite model.circle"});
  add_model_pair(app, command, true);
  add_tolerance_flags(app, command.allowances.tolerance, command.allowances.steps);
  app.add_option("--min-snr", command.allowances.min_snr, "Ask for this signal-to-noise ratio, instead of equal values")
      ->type_name("DB")
      ->excludes("--tolerance", "--steps");
  app.add_flag("--exact", command.allowances.ignores_declared,
               "Allow for none of the changes that B was converted with");
  app.add_flag("--fused", command.is_fused, "Run B as `run` and `bench` do, with its operators fused");
  app.add_flag("--by-position", command.by_position, "Pair inputs and outputs by position, whatever their names");
}

void add_compare(CLI::App& app, CompareCommand& command) {
  app.description("Measure one model's error against another, by output and by layer");
  add_examples(app, {"compare float.tflite int8.tflite --input photos/ --mean 127.5 --std 127.5 --report error.html",
                     "compare int8.tflite int8.tflite --rounding away-from-zero,xnnpack",
                     "compare model.tflite model.tflite --rounding float16 --input sample.npz"});
  add_model_pair(app, command, false);
  app.add_option("--rounding", command.roundings,
                 "How operators round: one mode, or one for each model. float16 alone is for B")
      ->check(one_of(roundings_by_name()))
      ->delimiter(',')
      ->expected(1, 2);
  app.add_option("--truth", command.truth, "The true class of each sample, for top-1 accuracy")->type_name("FILE");
  app.add_option("--report", command.report, "Write a report, with a chart by layer")->type_name("FILE.html|FILE.json");
}

void add_reduce(CLI::App& app, ReduceCommand& command) {
  app.description("Find a small part of a model on which a command still fails");
  add_examples(app, {"reduce model.tflite bug.tflite -- vendor-compiler {model}",
                     "reduce model.tflite bug.tflite --input real.npz -- ./check.py {model} {input}"});
  app.add_option("model", command.model, "A TFLite, Circle or ONNX file, or a bundle")->required()->type_name("FILE");
  app.add_option("output", command.output, "The part; its inputs go beside it in an .npz")
      ->required()
      ->type_name("FILE");
  add_input_flags(app, command, "Inputs for the whole model, as for run (default random)");
  add_onnx_shapes(app, command.input_shapes);
  app.add_option("--timeout", command.timeout, "Seconds for each run of the command (default 60)")
      ->check(CLI::PositiveNumber);
}

void add_operators(CLI::App& app, OperatorsCommand& /*command*/) {
  app.description("List the operators and types that the runtime computes");
  add_examples(app, {"operators | grep CONV"});
}

class Program {
 public:
  Program(std::vector<std::string> words, std::optional<Config>& config, std::vector<size_t> matches = {})
      : words_(std::move(words)) {
    app_.require_subcommand(1)->set_version_flag("--version", version_text());
    add_examples(app_,
                 {"convert in.tflite out.circle --verify", "check model.tflite --target xnnpack", "convert --help"});
    add_log_flags(app_);
    app_.set_config("--config")->group("");
    app_.config_formatter(std::make_shared<CommandConfig>(app_, config, std::move(matches)));
  }

  template <class Command>
  void add(const std::string& name, Command& command, void (*add_flags)(CLI::App&, Command&)) {
    CLI::App& app = *app_.add_subcommand(name);
    // Declaring every command's flags would take longer than a small conversion.
    if (!words_.empty() && words_[0] != name && !words_[0].starts_with('-')) return;
    add_flags(app, command);
    add_log_flags(app);
    const auto read_later = [this](const std::string& path) { app_.get_config_ptr()->add_result(path); };
    app.add_option_function<std::string>("--config", read_later, "Read flags from this file; those given here win")
        ->type_name("FILE.toml")
        ->trigger_on_parse();
    app.callback([this, &command] { execute_ = [&command] { return command.execute(); }; });
  }

  // The command that was chosen.
  const CLI::App& parse() {
    std::vector<std::string> reversed(words_.rbegin(), words_.rend());
    app_.parse(reversed);
    return *app_.get_subcommands().at(0);
  }

  Status run() {
    try {
      parse();
      start_logging(verbosity_);
      return execute_();
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0) throw UsageError(printable(error.what()));
      app_.exit(error);
      return Status::done;
    }
  }

 private:
  void add_log_flags(CLI::App& app) {
    app.add_flag_callback(
        "-v,-V,--verbose", [this] { verbosity_ = Verbosity::verbose; }, "Log each pass, rewrite and warning");
    app.add_flag_callback(
        "-q,--quiet", [this] { verbosity_ = Verbosity::quiet; }, "Log only errors");
  }

  CLI::App app_{"Makes TFLite, Circle and ONNX models fit a backend, and shows that they still compute the same.",
                "opfit"};
  std::vector<std::string> words_;
  Verbosity verbosity_ = Verbosity::normal;
  std::function<Status()> execute_;
};

// The command line is parsed again for each set of the config file's patterns that some model matches.
class FlagsByModel {
 public:
  FlagsByModel(std::vector<std::string> words, std::optional<Config>& config)
      : words_(std::move(words)), config_(config) {}

  const ConvertCommand::Flags& operator()(const std::string& model) {
    // A misspelt flag is an error even if no model matches its pattern.
    for (size_t i = 0; config_ && i < config_->models.size(); ++i) with({i});
    return with(config_ ? config_->matches(model) : std::vector<size_t>());
  }

 private:
  const ConvertCommand::Flags& with(const std::vector<size_t>& matches) {
    if (known_.contains(matches)) return known_[matches];
    // The first parse has checked the names of the other commands' tables.
    if (config_) std::erase_if(config_->flags, [](const auto& flag) { return flag.first.starts_with('['); });
    ConvertCommand command;
    Program program(words_, config_, matches);
    program.add("convert", command, add_convert);
    const CLI::App& parsed = program.parse();
    return known_[matches] = flags_of(parsed, command);
  }

  std::vector<std::string> words_;
  std::optional<Config>& config_;
  std::map<std::vector<size_t>, ConvertCommand::Flags> known_;
};

}  // namespace

Status run_command_line(std::vector<std::string> words, const ConvertOptions& defaults) {
  if (!words.empty() && (words[0] == "convert" || words[0].ends_with("/convert")))
    words[0] = "convert";
  else if (!words.empty())
    words.erase(words.begin());

  start_logging(Verbosity::normal);
  try {
    std::optional<Config> config;
    ConvertCommand convert{.defaults = defaults, .flags_for = FlagsByModel(words, config), .version = OPFIT_VERSION};
    CheckCommand check;
    TargetsCommand targets;
    InspectCommand inspect;
    RunCommand run;
    VerifyCommand verify;
    CompareCommand compare;
    ReduceCommand reduce;
    BenchCommand bench;
    OperatorsCommand operators;
    if (const auto dashes = std::ranges::find(words, "--");
        dashes != words.end() && std::find(words.begin(), dashes, "reduce") != dashes) {
      reduce.command.assign(dashes + 1, words.end());
      words.erase(dashes, words.end());
    }
    Program program(std::move(words), config);
    program.add("convert", convert, add_convert);
    program.add("check", check, add_check);
    program.add("inspect", inspect, add_inspect);
    program.add("targets", targets, add_targets);
    program.add("run", run, add_run);
    program.add("verify", verify, add_verify);
    program.add("compare", compare, add_compare);
    program.add("reduce", reduce, add_reduce);
    program.add("bench", bench, add_bench);
    program.add("operators", operators, add_operators);
    return program.run();
  } catch (const UsageError& error) {
    log_error(cat(error.what(), " (see --help)"));
    return Status::usage;
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  return Status::bad_input;
}

}  // namespace opfit::cmd
