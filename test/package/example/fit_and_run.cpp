// fit_and_run IN OUT converts a model for XNNPACK, saves it, and runs it on zeros.
#include <opfit/opfit.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  opfit::api::Model model = opfit::api::Model::load(argv[1]);
  opfit::api::ConvertOptions options;
  options.target = "xnnpack";
  for (const std::string& warning : model.convert(options)) std::cerr << warning << '\n';

  const opfit::api::Fit fit = model.check(options.target);
  std::cout << fit.on_backend << " of " << fit.operators << " operators on the backend\n";
  for (const std::string& problem : fit.problems) std::cerr << problem << '\n';
  model.save(argv[2]);

  for (const opfit::api::Tensor& output : model.run(model.inputs()))
    std::cout << output.name << ": " << output.data.size() << " bytes of " << output.type << '\n';
  return fit.problems.empty() ? 0 : 3;
} catch (const opfit::api::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
