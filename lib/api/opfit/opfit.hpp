// opfit as a library. This is the only installed header, and programs written against it keep working.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace opfit::api {

// Bad input or failed I/O. The message names the file, operator or tensor, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Tensor {
  std::string name;
  std::string type;  // "float32", "int8" and so on
  std::vector<std::int64_t> shape;
  std::vector<std::byte> data;  // row-major
};

// As the flags of `opfit convert`.
struct ConvertOptions {
  std::string target;  // a name or a target file; empty for none
  bool exact = false;
  bool io_int32 = false;
  std::map<std::string, std::vector<std::int64_t>> input_shapes;
  std::vector<std::string> keep_custom;
  bool optimize = false;
};

struct Fit {
  std::size_t operators = 0;
  std::size_t on_backend = 0;
  std::size_t partitions = 0;
  std::vector<std::string> problems;  // one for each operator that does not fit; none if the model fits
};

// A TFLite or Circle model. Its weights stay in the mapped file. Use each object from one thread at a time.
class Model {
 public:
  static Model load(const std::string& path);
  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  // Rewrites the model and returns the warnings. After an Error, load it again.
  std::vector<std::string> convert(const ConvertOptions& options = {});
  // How the model fits the target as it is now.
  Fit check(const std::string& target);
  // In the format that the extension names. The file appears whole or not at all.
  void save(const std::string& path) const;

  // The main subgraph's inputs, filled with zero bytes. A dynamic dimension is 1, and may be given another size.
  std::vector<Tensor> inputs() const;
  // Takes the inputs in that order. The plan and any variables last from run to run, until the next convert().
  std::vector<Tensor> run(const std::vector<Tensor>& values);

 private:
  struct State;
  explicit Model(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace opfit::api

#pragma GCC visibility pop
