// Checks an op against a reference in double, and its gradient against finite differences, on
// every instruction set that the machine has and on 1, 3 and 8 threads.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

// It imports a module, so it comes after every standard header.
#include "arithmetics.hpp"

import snug.autodiff;
import snug.executor;
import snug.os;
import snug.ops;
import snug.pack;
import snug.passes;

namespace snug {

using Values = std::vector<double>;
using OperandValues = std::vector<Values>;
using Ids = std::vector<TensorId>;

inline constexpr Index samples = 5;

struct Operand {
  enum class Role { Activation, Weight, Data };
  Role role;
  Shape shape;
  Index ids = 0;  ///< for Data: integers below this, or 0 for numbers in [0, 1)
};

inline Operand activation(Shape shape) { return {Operand::Role::Activation, shape}; }
inline Operand weight(Shape shape) { return {Operand::Role::Weight, shape}; }
inline Operand data_of(Shape shape, Index ids = 0) { return {Operand::Role::Data, shape, ids}; }

struct OpCase {
  std::vector<Operand> operands;
  std::function<TensorId(Graph&, const Ids&)> build;
  /// For all samples. Without one, the differences are taken of the kernel itself.
  std::function<Values(const OperandValues&)> reference;
  bool is_loss = false;
  std::vector<Index> lengths;  ///< of the sequences without their padding, if they have any
};

/// The op and its gradient as a program, planned for more samples than it gets. An operand is named
/// by its number.
class OpRig {
 public:
  OpRig(const OpCase& test, const Cpu& cpu, bool fuses = true,
        const std::set<std::string>& frozen = {}, DType frozen_as = DType::F32)
      : graph_(cpu), is_loss_(test.is_loss), lengths_(test.lengths) {
    graph_.begin_layer("op", "op");
    for (const Operand& operand : test.operands) {
      const std::string name = std::to_string(ids_.size());
      const TensorType type{operand.shape, operand.ids > 0 ? DType::I32 : DType::F32};
      ids_.push_back(operand.role == Operand::Role::Weight
                         ? graph_.parameter(name, operand.shape, {})
                         : graph_.input(name, type));
      graph_.tensor(ids_.back()).trainable =
          operand.role != Operand::Role::Data && !frozen.contains(name);
    }
    output_ = test.build(graph_, ids_);
    if (!is_loss_) seed_ = graph_.input("seed", graph_.type(output_));
    gradients_ = differentiate(graph_, output_, seed_);
    graph_.tensor(output_).result = true;
    for (const ParameterGradient& entry : gradients_) graph_.tensor(entry.gradient).result = true;
    if (fuses) fuse();
    passes::narrow_activations(graph_);
    passes::narrow_weights(graph_, frozen, frozen_as);

    const Problem problem = lower(graph_, samples + 1, true);
    const auto plan = VerifiedPlan::verify(problem, place(problem, baseline(problem)));
    arena_.emplace(plan.plan().arena_bytes + graph_.thread_scratch_bytes(samples + 1));
    std::ranges::fill(arena_->bytes(), std::byte{0xFF});  // NaN
    executor_.emplace(graph_, samples + 1, plan, arena_->bytes());
  }

  const Graph& graph() const { return graph_; }
  Index output_size() const { return view(output_).elements() / (is_loss_ ? 2 : 1); }

  Values run(const OperandValues& operands, const Values& seed, bool accumulates = false) {
    for (std::size_t i = 0; i < ids_.size(); ++i) write(ids_[i], operands[i]);
    if (seed_) write(*seed_, seed);
    executor_->run({.samples = samples, .accumulates = accumulates, .lengths = lengths_});
    Values output(output_size());
    for (Index i = 0; i < output_size(); ++i)
      output[i] = view(output_).floats()[is_loss_ ? 2 * i : i];
    return output;
  }

  Values gradient(std::size_t operand) const {
    const auto entry = std::ranges::find(gradients_, ids_[operand], &ParameterGradient::parameter);
    const TensorView values = view(entry->gradient);
    return {values.floats(), values.floats() + values.elements()};
  }

 private:
  void fuse() {
    const Table<TensorId, TensorId> renamed = passes::fuse(graph_);
    for (TensorId& id : ids_) id = renamed[id];
    output_ = renamed[output_];
    if (seed_) seed_ = renamed[*seed_];
    for (ParameterGradient& entry : gradients_)
      entry = {renamed[entry.parameter], renamed[entry.gradient]};
  }

  TensorView view(TensorId id) const { return executor_->view(id, samples); }

  void write(TensorId id, const Values& values) {
    encode(std::vector<float>(values.begin(), values.end()), view(id), 0);
  }

  Graph graph_;
  bool is_loss_;
  std::vector<Index> lengths_;
  Ids ids_;
  TensorId output_{};
  std::optional<TensorId> seed_;
  std::vector<ParameterGradient> gradients_;
  std::optional<Arena> arena_;
  std::optional<Executor> executor_;
};

inline double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The values that `dtype` holds in place of these.
inline Values stored_in(DType dtype, const Values& values) {
  std::vector<float> floats(values.begin(), values.end());
  std::vector<std::byte> bytes(bytes_of(dtype, std::ssize(floats)));
  traits_of(dtype).encode(floats, bytes.data(), 0);
  traits_of(dtype).decode(bytes.data(), 0, floats);
  return {floats.begin(), floats.end()};
}

inline Values normal_values(Index count, std::mt19937& random) {
  Values values(count);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  return values;
}

inline Values values_for(const Operand& operand, std::mt19937& random) {
  const Index count =
      operand.shape.elements() * (operand.role == Operand::Role::Weight ? 1 : samples);
  Values values = normal_values(count, random);
  if (operand.role == Operand::Role::Data)
    for (double& value : values)
      value = operand.ids > 0 ? static_cast<double>(random() % operand.ids)
                              : static_cast<double>(random() % 256) / 256;
  return values;
}

inline void expect_close(const Values& actual, const Values& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  const double typical = std::sqrt(dot(expected, expected) / static_cast<double>(expected.size()));
  for (std::size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], 1e-5 * (typical + std::abs(expected[i]))) << "at " << i;
}

/// The slope of `seed . function(operands)` as one operand moves in `direction`.
inline double slope_along(const std::function<Values(const OperandValues&)>& function,
                          const OperandValues& operands, const Values& seed, std::size_t operand,
                          const Values& direction, double step) {
  const auto at = [&](double distance) {
    OperandValues moved = operands;
    for (std::size_t i = 0; i < direction.size(); ++i) moved[operand][i] += distance * direction[i];
    return dot(function(moved), seed);
  };
  return (at(step) - at(-step)) / (2 * step);
}

inline void check_on(const OpCase& test, const Cpu& cpu) {
  std::mt19937 random(cpu.threads);
  OpRig rig(test, cpu);
  OperandValues operands;
  for (const Operand& operand : test.operands) operands.push_back(values_for(operand, random));
  const Values seed =
      test.is_loss ? Values(rig.output_size(), 1) : normal_values(rig.output_size(), random);
  const auto kernel = [&](const OperandValues& moved) { return rig.run(moved, seed); };
  if (test.reference) expect_close(kernel(operands), test.reference(operands));

  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (test.operands[i].role == Operand::Role::Data) continue;
    SCOPED_TRACE("operand " + std::to_string(i));
    rig.run(operands, seed);
    Values gradient = rig.gradient(i);
    if (test.operands[i].role == Operand::Role::Weight) {
      rig.run(operands, seed, true);
      Values twice = gradient;
      for (double& value : twice) value *= 2;
      expect_close(rig.gradient(i), twice);
    }
    // One wrong element among thousands moves this by far more than the tolerance.
    const Values direction = normal_values(std::ssize(gradient), random);
    const double slope = test.reference
                             ? slope_along(test.reference, operands, seed, i, direction, 1e-8)
                             : slope_along(kernel, operands, seed, i, direction, 4e-3);
    EXPECT_NEAR(dot(gradient, direction), slope,
                (test.reference ? 2e-5 : 1e-3) * std::sqrt(dot(gradient, gradient)));
  }
}

inline void check(const OpCase& test) {
  for (const Isa isa : kernels::supported_isas())
    for (const int threads : {1, 3, 8}) {
      SCOPED_TRACE(testing::Message()
                   << "instruction set " << static_cast<int>(isa) << ", threads " << threads);
      check_on(test, {threads, isa});
    }
}

}  // namespace snug
