#pragma once

#include <unordered_map>
#include <vector>

#include "base/text.hpp"

namespace opfit {

// Items with the same key, as the first of them and their number.
template <class Item>
struct Group {
  const Item* first;
  size_t count;

  // "CONV_2D 'stem' and 11 more"
  std::string subject(const std::string& label) const {
    return count == 1 ? label : cat(label, " and ", count - 1, " more");
  }
};

// In the order of first appearance. Items whose key is empty are left out. With `apart`, every item is its own group.
template <class Item, class Key>
std::vector<Group<Item>> grouped(const std::vector<Item>& items, bool apart, const Key& key_of) {
  std::vector<Group<Item>> groups;
  std::unordered_map<std::string, size_t> positions;
  for (const Item& item : items) {
    const std::string key = key_of(item);
    if (key.empty()) continue;
    const size_t position = apart ? groups.size() : positions.try_emplace(key, groups.size()).first->second;
    if (position == groups.size()) groups.push_back({&item, 0});
    ++groups[position].count;
  }
  return groups;
}

}  // namespace opfit
