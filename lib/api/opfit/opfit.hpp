// opfit as a library. Programs written against it keep working.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "opfit/options.hpp"

#pragma GCC visibility push(default)

namespace opfit::api {

// Bad input or failed I/O. The message names the file, operator or tensor, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Options that make no sense, alone or together.
class UsageError : public Error {
 public:
  using Error::Error;
};

// A model file, or its contents. An ONNX model with external data must be a file.
struct Source {
  std::string path;  // for messages only, if there are contents
  std::optional<std::vector<std::byte>> contents;
};

struct Report {
  int status = 0;  // the command's exit status
  std::string text;
  std::string json;
  std::vector<std::byte> model;  // the output of a conversion without a destination
};

// As the flags of `opfit compare`.
struct CompareOptions {
  std::vector<std::string> input;
  std::vector<std::vector<Tensor>> samples;  // in place of those paths, as ConvertOptions::calibration_samples
  std::vector<double> mean;
  std::vector<double> stddev;
  RunOptions run;
  std::string second_rounding;
  std::string signature;
  std::string truth;
  std::string photo_fit;
  bool bgr = false;
};

// As the flags of `opfit verify`.
struct VerifyOptions {
  std::vector<std::string> input;
  std::vector<std::vector<Tensor>> samples;  // in place of those paths
  std::vector<double> mean;
  std::vector<double> stddev;
  std::string photo_fit;
  bool bgr = false;
  RunOptions run;
  std::string signature;
  std::optional<double> tolerance;
  std::optional<std::int64_t> steps;
  std::optional<double> min_snr;
  bool exact = false;
  bool by_position = false;
  bool fused = false;
};

// Each does what the command of its name does. Statuses 1 and 2 are thrown. Unless the status is 0, nothing is written.
Report convert(const Source& source, const std::optional<std::string>& destination, const ConvertOptions& options = {});
Report check(const Source& source, const ConvertOptions& options = {});
Report verify(const Source& first, const Source& second, const VerifyOptions& options = {});
Report compare(const Source& first, const Source& second, const CompareOptions& options = {});
// With `lists_all`, every tensor and operator too.
Report inspect(const Source& source, bool lists_all = false, const std::string& signature = {});

// By its contents. False for a stream, which can be read only once.
bool is_onnx(const Source& source);

// Calls on this thread then call `check` between their steps. It stops them by throwing anything but an Error.
void set_interrupt_check(std::function<void()> check);

struct Port {
  std::string name;
  std::string alias;  // in the signature, if there is one
  std::string type;
  std::vector<std::int64_t> shape;  // -1 where it is dynamic
  double scale = 0;                 // 0 unless it is quantised
  std::int64_t zero_point = 0;
};

struct Fit {
  std::size_t operators = 0;
  std::size_t on_backend = 0;
  std::size_t partitions = 0;
  std::vector<std::string> problems;  // one for each operator that does not fit; none if the model fits
};

// A TFLite, Circle or ONNX model. Its weights stay in the mapped file. Use each object from one thread at a time.
class Model {
 public:
  static Model load(const std::string& path);
  // run(), inputs() and the ports are then those of that signature.
  static Model open(const Source& source, const RunOptions& options = {}, const std::string& signature = {});
  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  // Rewrites the model and returns the warnings. After an Error, it is as it was.
  std::vector<std::string> convert(const ConvertOptions& options = {});
  // How the model fits the target as it is now.
  Fit check(const std::string& target);
  // In the format that the extension names. The file appears whole or not at all.
  void save(const std::string& path) const;

  std::vector<Port> input_ports() const;
  std::vector<Port> output_ports() const;
  // The inputs, filled with zero bytes. A dynamic dimension is 1, and may be given another size.
  std::vector<Tensor> inputs() const;
  // Takes the inputs in that order. The plan and any variables last from run to run, until the next convert().
  std::vector<Tensor> run(const std::vector<Tensor>& values);
  // Makes an output the next run's input, as for a KV cache, which is then updated in place. run(), inputs() and the
  // ports leave both out, until the next convert(). The input starts as `first`, or else as zeros or what `--state
  // ports` stored. Call it again to start from another value.
  void feed_back(const std::string& output, const std::string& input, const std::optional<Tensor>& first = {});
  // Puts the variables, and what is fed back, back to their first values.
  void reset();
  // As `opfit bench`, on random inputs if none are given. With 0 runs, as many as fit a second. It resets the
  // variables.
  Report bench(const std::vector<Tensor>& values = {}, std::size_t runs = 0, bool profiles = false);

  std::vector<std::string> signatures() const;

 private:
  struct State;
  explicit Model(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace opfit::api

#pragma GCC visibility pop
