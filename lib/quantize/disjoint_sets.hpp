#pragma once

#include <numeric>
#include <vector>

namespace opfit::quantizer {

// Union-find. A set is known by its least member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t members) : parents_(members) { std::iota(parents_.begin(), parents_.end(), 0); }

  size_t find(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void unite(size_t a, size_t b) {
    const size_t first = find(a), second = find(b);
    parents_[std::max(first, second)] = std::min(first, second);
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace opfit::quantizer
