#include "import/operators/einsum.hpp"

#include <cctype>

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

// A label is a letter, or for an axis under the ellipsis its place from the end: -1, -2, ...
using Labels = Integers;

struct Labelled {
  Value value;
  Labels labels;
};

bool has_label(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels joined_labels(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Labels labels_among(Labels labels, const Labels& others, bool are_among = true) {
  std::erase_if(labels, [&](int64_t label) { return has_label(others, label) != are_among; });
  return labels;
}

Integers axes_of_labels(const Labelled& x, Labels labels) {
  for (int64_t& label : labels) label = std::ranges::find(x.labels, label) - x.labels.begin();
  return labels;
}

Sizes sizes_of_labels(const Labelled& x, const Labels& labels) {
  Sizes sizes;
  for (const int64_t axis : axes_of_labels(x, labels)) sizes.push_back(x.value.size(axis));
  return sizes;
}

Labels parse_labels(std::string_view term, int ellipsis_rank) {
  const size_t dots = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      labels = joined_labels(labels, axes_between(-ellipsis_rank, 0));
      i += 2;
    } else {
      require(std::isalpha(static_cast<unsigned char>(term[i])) != 0, "its equation has the term ", in_quotes(term));
      labels.push_back(term[i]);
    }
  }
  return labels;
}

// A label that an operand repeats takes the diagonal.
Labelled with_distinct_labels(Labelled x) {
  for (int second = 1; second < x.value.rank(); ++second) {
    const auto first = static_cast<int>(axes_of_labels(x, {x.labels[second]}).front());
    if (first == second) continue;
    const Dim length = x.value.dim(first);
    require(x.value.dim(second) == length, "it takes the diagonal of axes of different lengths");
    const Value adjacent = move_axis(x.value, second, first + 1);
    Sizes sizes = adjacent.sizes();
    sizes.erase(sizes.begin() + first);
    sizes[first] = length * length;
    x.value = slice(reshape(adjacent, sizes), first, 0, to_end, length + 1);
    x.labels.erase(x.labels.begin() + second--);
  }
  return x;
}

Labelled summed_except(const Labelled& x, const Labels& kept) {
  return {sum(x.value, axes_of_labels(x, labels_among(x.labels, kept, false)), false), labels_among(x.labels, kept)};
}

// An axis of length 1 broadcasts, which is the same as not having its label.
Labelled without_broadcast_axes(const Labelled& x, const Labelled& other) {
  Labels dropped = labels_among(x.labels, other.labels);
  std::erase_if(dropped, [&](int64_t label) {
    return !sizes_of_labels(x, {label}).front().is(1) || sizes_of_labels(other, {label}).front().is(1);
  });
  return {squeeze(x.value, axes_of_labels(x, dropped)), labels_among(x.labels, dropped, false)};
}

// With one axis for each group of labels.
Value grouped_by_labels(const Labelled& x, const std::vector<Labels>& groups) {
  Labels order;
  Sizes sizes;
  for (const Labels& group : groups) {
    order = joined_labels(order, group);
    sizes.push_back(product(sizes_of_labels(x, group)));
  }
  return reshape(transpose(x.value, axes_of_labels(x, order)), sizes);
}

// One product of [batch..., rows, inner] and [batch..., inner, columns]. Labels that are not `needed` are summed over.
Labelled contract_pair(Labelled a, Labelled b, const Labels& needed) {
  if (a.value.is_constant() && !b.value.is_constant()) std::swap(a, b);
  a = without_broadcast_axes(a, b);
  b = without_broadcast_axes(b, a);
  a = summed_except(a, joined_labels(needed, b.labels));
  b = summed_except(b, joined_labels(needed, a.labels));
  const Labels shared = labels_among(a.labels, b.labels), batch = labels_among(shared, needed),
               inner = labels_among(shared, needed, false), rows = labels_among(a.labels, shared, false),
               columns = labels_among(b.labels, shared, false);
  for (const int64_t label : shared) {
    const Size own = sizes_of_labels(a, {label}).front(), other = sizes_of_labels(b, {label}).front();
    require(!own.is_fixed() || !other.is_fixed() || own.is(other.fixed()), "axes with one label have lengths ",
            own.stand_in, " and ", other.stand_in);
  }

  // Up to two axes of the batch stay apart, where they can broadcast.
  const bool merges_batch = batch.size() > 2;
  std::vector<Labels> left{batch};
  if (!merges_batch) {
    left.clear();
    for (const int64_t label : batch) left.push_back({label});
  }
  std::vector<Labels> right = left;
  left.insert(left.end(), {rows, inner});
  right.insert(right.end(), {inner, columns});
  const Value x = grouped_by_labels(a, left), y = grouped_by_labels(b, right), z = inner.empty() ? x * y : matmul(x, y);

  Sizes sizes = merges_batch ? sizes_of_labels(a, batch) : z.sizes();
  sizes.erase(sizes.begin() + std::ssize(batch), sizes.end());
  std::ranges::copy(sizes_of_labels(a, rows), std::back_inserter(sizes));
  std::ranges::copy(sizes_of_labels(b, columns), std::back_inserter(sizes));
  return {reshape(z, sizes), joined_labels(joined_labels(batch, rows), columns)};
}

// The ellipsis, and then in order the letters that appear once.
Labels implicit_labels(const Labels& all, int ellipsis_rank) {
  Labels labels = axes_between(-ellipsis_rank, 0);
  for (int64_t letter = 'A'; letter <= 'z'; ++letter)
    if (std::ranges::count(all, letter) == 1) labels.push_back(letter);
  return labels;
}

}  // namespace

Value einsum(std::string equation, const Values& inputs) {
  constexpr size_t max_operands = 64;
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  require(inputs.size() <= max_operands && std::ranges::count(terms, ',') + 1 == std::ssize(inputs),
          "it needs a term for each input, and at most ", max_operands);

  std::vector<Labelled> operands;
  Labels all;
  int ellipsis_rank = 0;
  for (const Value& input : inputs) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const auto unnamed = static_cast<int>(std::max<Dim>(input.rank() - std::ssize(parse_labels(term, 0)), 0));
    const Labels labels = parse_labels(term, unnamed);
    require(std::ssize(labels) == input.rank(), "the term ", in_quotes(term), " does not suit ",
            open_shape(input.tensor()));
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    all = joined_labels(all, labels);
    operands.push_back(with_distinct_labels({input, labels}));
  }
  const Labels output = arrow == std::string::npos ? implicit_labels(all, ellipsis_rank)
                                                   : parse_labels(equation.substr(arrow + 2), ellipsis_rank);
  for (const int64_t label : output)
    require(has_label(all, label) && std::ranges::count(output, label) == 1, "its output has a new or repeated label");

  Labelled result = operands.front();
  for (size_t i = 1; i < operands.size(); ++i) {
    Labels needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later) needed = joined_labels(needed, operands[later].labels);
    result = contract_pair(result, operands[i], needed);
  }
  result = summed_except(result, output);
  return transpose(result.value, axes_of_labels(result, output));
}

DEFINE_IMPORT(Einsum) {
  const std::vector<std::string_view> texts = node.texts("equation");
  require(texts.size() == 1, "it needs an equation");
  return einsum(std::string(texts.front()), node.inputs());
}

}  // namespace opfit::importer
