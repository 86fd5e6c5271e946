#pragma once

#include <set>

#include "ir/model.hpp"

// Copies of a model or of a part. They share the constants' bytes with the original.
namespace opfit {

// Every tensor keeps its id.
Model clone(const Model& model);

// A model with only this one of the original's signatures, and a copy of its subgraph in the place of the first.
Model clone_with_one_signature(const Model& model, const Signature& signature);

// A model whose main subgraph computes `outputs`, which are tensors of the main subgraph. Its inputs are `inputs`,
// followed by the original inputs that it still needs. It has no signatures. The nodes in `effects` are kept
// although no output needs them.
Model extract(const Model& model, const Tensors& inputs, const Tensors& outputs,
              const std::set<const Node*>& effects = {});

}  // namespace opfit
