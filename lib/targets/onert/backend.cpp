#include "targets/onert/onert.hpp"
#include "transforms/workarounds/read_outputs.hpp"

namespace opfit::targets {

Backend onert_backend() {
  Backend backend{.rules = nnfw::type_rules(),
                  .model_rules = nnfw::model_rules(),
                  .reads = FileFormat::circle,
                  .workaround = transforms::copy_read_outputs,
                  .note = nnfw::note,
                  .computes_wrongly = nnfw::computes_wrongly};
  for (Rule& rule : nnfw::parameter_rules()) backend.rules.push_back(std::move(rule));
  return backend;
}

}  // namespace opfit::targets
