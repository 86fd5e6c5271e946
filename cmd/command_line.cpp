#include "cmd/command_line.hpp"

#include <CLI/CLI.hpp>

#include "cmd/circle2circle_flags.hpp"
#include "cmd/commands.hpp"
#include "cmd/console.hpp"
#include "targets/target_file.hpp"

namespace opfit::cmd {
namespace {

void add_examples(CLI::App& app, const std::vector<std::string>& commands) {
  app.footer(cat("Examples:\n  opfit ", join(commands, "\n  opfit ")));
}

std::string version_text() {
  std::vector<std::string_view> names;
  for (const kernels::Isa isa : kernels::runnable_isas()) names.push_back(name_of(isa));
  return cat("opfit " OPFIT_VERSION "\ninstruction sets: ", join(names), "; using ", names.back());
}

// An option whose value is one of a few words.
template <class Target, class Value>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, Target& target,
                        const std::map<std::string, Value>& choices, const std::string& help) {
  std::vector<std::string> words;
  for (const auto& choice : choices) words.push_back(choice.first);
  return app
      .add_option_function<std::string>(
          flag, [&target, choices](const std::string& word) { target = choices.at(word); }, help)
      ->check(CLI::IsMember(words));
}

void add_runtime_flags(CLI::App& app, ops::RunSettings& settings) {
  std::map<std::string, kernels::Isa> isas;
  for (const kernels::Isa isa : kernels::runnable_isas()) isas.emplace(name_of(isa), isa);
  app.add_option("--threads", settings.threads, "Threads to run on (default 1)")->check(CLI::Range(1, 256));
  add_choice(app, "--isa", settings.isa, isas, "Instruction set, of those that this CPU has (default the best)");
  using kernels::Rounding;
  add_choice(
      app, "--rounding", settings.rounding,
      std::map<std::string, Rounding>{
          {"away-from-zero", Rounding::away_from_zero}, {"upward", Rounding::upward}, {"single", Rounding::single}},
      "How quantised convolutions round (default away-from-zero, as the reference kernels)");
  app.add_option("--memory-limit", settings.memory_limit, "Most bytes for running a model (default 8GiB)")
      ->transform(CLI::AsSizeValue(false));
  app.add_option("--loop-limit", settings.loop_limit, "Most subgraph calls in one run (default 1000000)")
      ->check(CLI::PositiveNumber);
  app.add_option(
         "--work-limit", settings.work_limit,
         "Most operations in one run (default 1e14; to verify on generated inputs, what the stored shapes call for)")
      ->check(CLI::PositiveNumber);
}

void add_input_shapes(CLI::App& app, std::vector<InputShape>& shapes, const std::string& help) {
  const auto parse = [&shapes](const std::vector<std::string>& texts) {
    try {
      for (const std::string& text : texts) shapes.push_back(InputShape::parse(text));
    } catch (const Error& error) {
      throw UsageError(cat("--input-shape: ", error.what()));
    }
  };
  app.add_option_function<std::vector<std::string>>("--input-shape", parse, help)
      ->type_name("NAME=1,224,224,3")
      ->allow_extra_args(false);
}

void add_run_setup(CLI::App& app, RunSetup& setup) {
  app.add_option("model", setup.model, "A TFLite or Circle file")->required()->type_name("FILE");
  app.add_option("--input", setup.input_files, "An .npz, or one .npy or raw file for each input (default random)")
      ->type_name("FILE");
  app.add_option("--input-prefix", setup.input_prefix, "Read raw inputs from PREFIX0, PREFIX1 and so on")
      ->type_name("PREFIX")
      ->excludes("--input");
  add_input_shapes(app, setup.input_shapes, "Resize an input");
  app.add_option("--signature", setup.signature, "The signature to run (default the main subgraph)")->type_name("KEY");
  add_runtime_flags(app, setup.settings);
}

void add_tolerance_flags(CLI::App& app, Tolerance& tolerance) {
  app.add_option("--tolerance", tolerance.of_peak, "For floats, as a share of each output's peak (default 1e-4)")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--steps", tolerance.steps, "Tolerance for quantised outputs (default 0)")
      ->check(CLI::NonNegativeNumber);
}

CLI::Option* add_target(CLI::App& app, const std::string& flag, std::shared_ptr<const targets::Target>& chosen,
                        const std::string& help) {
  const auto load = [&chosen](const std::string& word) {
    try {
      chosen = targets::find_target(word);
    } catch (const Error& error) {
      if (targets::names_target_file(word)) throw;
      throw UsageError(error.what());
    }
  };
  return app.add_option_function<std::string>(flag, load, help)
      ->type_name(cat("TEXT:{", join(targets::builtin_target_names(), ","), "}|FILE.toml"));
}

// Returns --target.
CLI::Option* add_transform_flags(CLI::App& app, TransformOptions& options) {
  CLI::Option* target = add_target(app, "--target", options.target, "The backend that the model must fit");
  app.add_flag("--exact", options.exact, "Use no rewrite that is accurate only within rounding");
  app.add_flag("--io-int32", options.io_int32, "Narrow int64 inputs and outputs to int32");
  add_input_shapes(app, options.input_shapes, "Fix an input's shape, and every shape that follows from it");
  app.add_option("--keep-custom", options.kept_custom, "Leave this custom operator as it is")
      ->type_name("NAME")
      ->allow_extra_args(false);
  return target;
}

void add_check(CLI::App& app, CheckCommand& command) {
  app.description("Show what does not fit a backend, why, and whether convert can fix it");
  add_examples(app, {"check model.tflite", "check model.tflite --target tim-vx"});
  app.add_option("model", command.model, "A TFLite or Circle file")->required()->type_name("FILE");
  add_transform_flags(app, command.options);
  app.add_flag("--json", command.json, "Print JSON, with the backend's call for every node");
}

void add_inspect(CLI::App& app, InspectCommand& command) {
  app.description("Show what a model holds");
  add_examples(app, {"inspect model.tflite", "inspect model.tflite --dot | dot -Tsvg > model.svg"});
  app.add_option("model", command.model, "A TFLite or Circle file")->required()->type_name("FILE");
  CLI::Option* json = app.add_flag("--json", command.json, "Print JSON");
  app.add_flag("--dot", command.dot, "Print the graph for Graphviz")->excludes(json);
}

void add_targets(CLI::App& app, TargetsCommand& command) {
  app.description("List the targets, or show one's operators, rules and rewrites");
  add_examples(app, {"targets mlu", "targets tim-vx --toml > board.toml"});
  CLI::Option* name = add_target(app, "name", command.chosen, "A target");
  app.add_flag("--toml", command.toml, "Print the target's file, to start your own from")->needs(name);
}

void add_circle2circle_flags(CLI::App& app, TransformOptions& options) {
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

void add_convert(CLI::App& app, ConvertCommand& command) {
  ConvertOptions& options = command.options;
  app.description("Rewrite a model and write it as Circle or TFLite");
  add_examples(app, {"convert in.tflite out.circle --verify",
                     "convert in.tflite out.tflite --target xnnpack --strict --input-shape image=1,224,224,3",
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
  add_choice(app, "--to", command.format,
             std::map<std::string, FileFormat>{{"circle", FileFormat::circle}, {"tflite", FileFormat::tflite}},
             "Output format (default by the extension of OUT; circle with --out-dir)");
  CLI::Option* target = add_transform_flags(app, options.transform);
  app.add_flag("--strict", options.strict, "Write nothing unless the model fits the target completely")->needs(target);
  app.add_option("--report", command.report, "Write a report of the conversion")->type_name("FILE.json|FILE.html");
  app.add_flag("--optimize", options.transform.optimize, "Simplify the graph; a target does so anyway");
  add_circle2circle_flags(app, options.transform);
  CLI::Option* verifies = app.add_flag("--verify", options.verifies, "Run both models, and write only if they agree");
  app.add_option("--input", options.verification.input_files, "Inputs to verify with (default generated ones)")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->needs(verifies);
  add_tolerance_flags(app, options.verification.tolerance);
  add_runtime_flags(app, options.verification.settings);
}

void add_run(CLI::App& app, RunCommand& command) {
  app.description("Run a model on opfit's own runtime");
  add_examples(app, {"run model.circle --input inputs.npz --output outputs.npz"});
  add_run_setup(app, command);
  app.add_option("--output", command.output_file, "An .npz to write (default a summary of each output)")
      ->type_name("FILE");
  app.add_option("--output-prefix", command.output_prefix, "Write raw outputs to PREFIX0, PREFIX1 and so on")
      ->type_name("PREFIX")
      ->excludes("--output");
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

void add_verify(CLI::App& app, VerifyCommand& command) {
  VerifyOptions& options = command.options;
  app.description("Run two models on the same inputs, and show where they first differ");
  add_examples(app, {"verify model.tflite model.circle"});
  app.add_option("A", command.expected, "The reference model")->required()->type_name("FILE");
  app.add_option("B", command.found, "The model to check")->required()->type_name("FILE");
  app.add_option("--input", options.input_files, "Inputs, as for run (default generated ones)")->type_name("FILE");
  add_tolerance_flags(app, options.tolerance);
  app.add_flag("--by-position", options.interface.by_position,
               "Pair inputs and outputs by position, whatever their names");
  app.add_flag("--json", command.json, "Print JSON");
  add_runtime_flags(app, options.settings);
}

void add_operators(CLI::App& app, OperatorsCommand& /*command*/) {
  app.description("List the operators and types that the runtime computes");
  add_examples(app, {"operators | grep CONV"});
}

class Program {
 public:
  explicit Program(std::vector<std::string> words) : words_(std::move(words)) {
    app_.require_subcommand(1)->set_version_flag("--version", version_text());
    add_examples(app_,
                 {"convert in.tflite out.circle --verify", "check model.tflite --target xnnpack", "convert --help"});
    add_log_flags(app_);
  }

  template <class Command>
  void add(const std::string& name, Command& command, void (*add_flags)(CLI::App&, Command&)) {
    CLI::App& app = *app_.add_subcommand(name);
    // Declaring every command's flags would take longer than a small conversion.
    if (!words_.empty() && words_[0] != name && !words_[0].starts_with('-')) return;
    add_flags(app, command);
    add_log_flags(app);
    app.callback([this, &command] {
      start_logging(verbosity_);
      status_ = command.execute();
    });
  }

  Status run() {
    std::ranges::reverse(words_);
    try {
      app_.parse(words_);
      return status_;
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

  CLI::App app_{"Makes TFLite and Circle models fit a backend, and shows that they still compute the same.", "opfit"};
  std::vector<std::string> words_;
  Verbosity verbosity_ = Verbosity::normal;
  Status status_ = Status::done;
};

}  // namespace

Status run_command_line(std::vector<std::string> words, const ConvertOptions& defaults) {
  if (!words.empty() && (words[0] == "convert" || words[0].ends_with("/convert")))
    words[0] = "convert";
  else if (!words.empty())
    words.erase(words.begin());

  start_logging(Verbosity::normal);
  try {
    ConvertCommand convert{.options = defaults};
    CheckCommand check;
    TargetsCommand targets;
    InspectCommand inspect;
    RunCommand run;
    VerifyCommand verify;
    BenchCommand bench;
    OperatorsCommand operators;
    Program program(std::move(words));
    program.add("convert", convert, add_convert);
    program.add("check", check, add_check);
    program.add("inspect", inspect, add_inspect);
    program.add("targets", targets, add_targets);
    program.add("run", run, add_run);
    program.add("verify", verify, add_verify);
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
