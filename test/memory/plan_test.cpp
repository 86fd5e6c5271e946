#include "memory/plan.hpp"

#include <algorithm>
#include <numeric>

#include "memory/order.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;
using memory::Schedule;
using memory::Sharing;

namespace {

Schedule random_schedule(Random& random) {
  Schedule schedule{4};
  schedule.steps.push_back({.outputs = {schedule.add_buffer(48), schedule.add_buffer(random.between(1, 40))}});
  const auto recent = [&] {
    const auto count = std::ssize(schedule.bytes);
    return static_cast<size_t>(random.between(random.one_in(4) ? 0 : std::max<int64_t>(count - 3, 0), count - 1));
  };
  for (int64_t left = random.between(1, 30); left > 0; --left) {
    memory::Step step{{recent()}, {}, random.pick({Sharing::none, Sharing::in_place, Sharing::view, Sharing::join})};
    auto bytes = static_cast<int64_t>(schedule.bytes[step.inputs[0]]);
    if (step.sharing == Sharing::view && random.coin()) {
      const int64_t offset = random.between(0, bytes - 1) / 2 * 2;
      step.offset = offset;
      bytes = random.between(1, bytes - offset);
    }
    while (step.sharing != Sharing::view && bytes < 200 && random.coin()) {
      step.inputs.push_back(recent());
      if (step.sharing == Sharing::join) bytes += static_cast<int64_t>(schedule.bytes[step.inputs.back()]);
    }
    step.outputs = {schedule.add_buffer(step.sharing == Sharing::none ? 4 * random.between(1, 12) : bytes)};
    schedule.steps.push_back(step);
  }
  schedule.steps.push_back({{recent(), recent(), schedule.bytes.size() - 1}});
  return schedule;
}

// Runs kernels that read each byte as late as their kind of sharing permits, and gives what the last step reads.
std::vector<uint32_t> run(const Schedule& schedule, const std::vector<size_t>& offsets, size_t bytes) {
  std::vector<uint32_t> arena(bytes), results;
  uint32_t fresh = 0;
  for (const memory::Step& step : schedule.steps) {
    const auto cell = [&](size_t buffer, size_t i) -> uint32_t& {
      return arena.at(offsets[buffer] + i % schedule.bytes[buffer]);
    };
    results.clear();
    for (const size_t input : step.inputs)
      for (size_t i = 0; i < schedule.bytes[input]; ++i) results.push_back(cell(input, i));
    for (const size_t output : step.outputs)
      for (size_t i = 0, part = 0, start = 0; i < schedule.bytes[output]; ++i) {
        uint32_t value = ++fresh;
        if (step.sharing == Sharing::join && i - start == schedule.bytes[step.inputs[part]])
          start += schedule.bytes[step.inputs[part++]];
        for (const size_t input : step.inputs)
          value = 31 * value + cell(input, i) + (step.sharing == Sharing::none ? cell(input, 0) : 0);
        if (step.sharing == Sharing::view) value = cell(step.inputs[0], step.offset + i);
        if (step.sharing == Sharing::join) value = cell(step.inputs[part], i - start);
        cell(output, i) = value;
      }
  }
  return results;
}

std::vector<size_t> offsets_by_trial(const std::vector<memory::Block>& blocks) {
  std::vector<size_t> offsets(blocks.size()), placed;
  for (size_t bytes = 8; bytes > 0; --bytes)
    for (size_t i = blocks.size(); i-- > 0;) {
      if (blocks[i].bytes() != bytes) continue;
      const auto collides = [&](size_t other) {
        const memory::Extent &a = blocks[i].extents[0], &b = blocks[other].extents[0];
        return b.first <= a.last && a.first <= b.last && offsets[other] < offsets[i] + bytes &&
               offsets[i] < offsets[other] + b.bytes;
      };
      while (std::ranges::any_of(placed, collides)) ++offsets[i];
      placed.push_back(i);
    }
  return offsets;
}

Schedule chain_of(const std::vector<size_t>& sizes, Sharing sharing = Sharing::none) {
  Schedule schedule{1, sizes, {{.outputs = {0}}}};
  for (size_t i = 1; i < sizes.size(); ++i) schedule.steps.push_back({{i - 1}, {i}, sharing});
  return schedule;
}

const memory::ArenaRules plain_rules{1, [](const Tensor& x) { return x.is_constant() ? 0 : x.type.byte_size(); },
                                     [](const Node&) { return std::vector<size_t>(); }};

size_t peak_of(const Model& model) {
  return memory::analyze(memory::ModelSchedule(model, plain_rules).schedule).peak_bytes();
}

}  // namespace

TEST_CASE("a run gives the same results in a planned arena as in separate buffers") {
  size_t shared = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Schedule schedule = random_schedule(random);
    std::vector<size_t> apart(schedule.bytes.size());
    std::exclusive_scan(schedule.bytes.begin(), schedule.bytes.end(), apart.begin(), size_t{0});
    const std::vector<uint32_t> expected = run(schedule, apart, apart.back() + schedule.bytes.back());
    const memory::Liveness liveness = memory::analyze(schedule);
    shared += liveness.buffers.size() - liveness.blocks.size();
    for (const memory::MemoryPlan& plan : {memory::place_greedily(liveness), memory::place_tightly(liveness)}) {
      REQUIRE(run(schedule, plan.offsets, plan.bytes) == expected);
      REQUIRE(plan.bytes >= liveness.peak_bytes());
      REQUIRE(std::ranges::all_of(plan.offsets, [](size_t offset) { return offset % 4 == 0; }));
    }
  }
  CHECK(shared > 5000);
}

TEST_CASE("the greedy planner gives each buffer, from the largest, the lowest free offset") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    memory::Liveness liveness{.live_bytes = std::vector<size_t>(30)};
    for (int64_t left = random.between(1, 30); left > 0; --left) {
      const size_t bytes = random.between(1, 8), first = random.between(0, 20), last = first + random.between(0, 9);
      liveness.buffers.push_back({liveness.blocks.size()});
      liveness.blocks.push_back({{{0, bytes, first, last}}});
    }
    CHECK(memory::place_greedily(liveness).offsets == offsets_by_trial(liveness.blocks));
  }
}

TEST_CASE("the search closes the gap that placing the largest buffers first leaves") {
  const memory::Liveness liveness = memory::analyze(chain_of({16, 12, 12, 16}));
  CHECK(memory::place_greedily(liveness).bytes == 40);
  CHECK(memory::place_tightly(liveness).bytes == 28);
}

TEST_CASE("a chain needs room for two buffers, or for one in place") {
  const std::vector<size_t> sizes(100, 640);
  CHECK(memory::place_greedily(memory::analyze(chain_of(sizes))).bytes == 1280);
  CHECK(memory::place_greedily(memory::analyze(chain_of(sizes, Sharing::in_place))).bytes == 640);
}

TEST_CASE("a result that is joined from parts takes the place of the input's parts that are done") {
  Schedule schedule{1, {400, 400}, {{.outputs = {0}}}};
  memory::Step join{{}, {1}, Sharing::join};
  for (size_t offset = 0; offset < 400; offset += 100) {
    const size_t part = schedule.add_buffer(100);
    schedule.steps.push_back({{0}, {part}, Sharing::view, offset});
    schedule.steps.push_back({{part}, {join.inputs.emplace_back(schedule.add_buffer(100))}});
  }
  schedule.steps.push_back(join);
  CHECK(memory::place_tightly(memory::analyze(schedule)).bytes == 500);
}

TEST_CASE("a better order finishes one wide branch before it starts the next") {
  Model model;
  Sketch s(model);
  Tensor* x = s.input({DType::FLOAT32, {1, 10}});
  Tensors branches;
  for (int i = 0; i < 5; ++i) branches.push_back(s.make(Op::TILE, {x, s.int32s({100, 1})}));
  for (Tensor*& branch : branches) branch = s.slice(branch, 0, 0, 1);
  s.output(s.concatenate(branches, 0));
  CHECK(peak_of(model) == 5 * 4000 + 40);
  memory::reorder(s.graph(), memory::frugal_order(s.graph(), plain_rules));
  CHECK(peak_of(model) == 4000 + 5 * 40);
}
