#pragma once

#include "cmd/command_line.hpp"

namespace opfit::test {

inline constexpr const char* segnet_model = "test/data/segnet/model.tflite";

struct Finished {
  int status;
  std::string out;
  std::string err;

  bool said(std::string_view text) const { return (out + err).find(text) != std::string::npos; }
};

// Runs command lines in this process, with a folder of its own that is removed afterwards.
class Shell {
 public:
  Shell();
  ~Shell();

  Finished opfit(std::vector<std::string> words, const ConvertOptions& defaults = {}) const;

  std::string path(std::string_view name) const { return cat(folder_, "/", name); }
  std::string save(std::string_view name, const Model& model) const;
  std::string save(std::string_view name, std::string_view text) const;
  std::string contents(std::string_view name) const;
  // The files under the folder, sorted and joined by spaces.
  std::string listing() const;

 private:
  std::string folder_;
};

}  // namespace opfit::test
