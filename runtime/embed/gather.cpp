module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.embed;

import snug.dataset;
import snug.programs;
import :gather;

namespace snug {
namespace {

/// Calls `visit(offset, stride, count)` for runs of elements that cover one sample in row-major
/// order.
template <class Visit>
void for_each_run(const Samples& array, Index sample, Visit visit) {
  const auto& shape = array.shape;
  const auto& strides = array.strides;
  // Trailing axes make one run for as long as their elements are evenly spaced.
  std::size_t outer = shape.size();
  Index length = 1;
  Index stride = 1;
  for (; outer > 1; length *= shape[--outer]) {
    if (length == 1) stride = strides[outer - 1];
    if (shape[outer - 1] > 1 && strides[outer - 1] != stride * length) break;
  }
  Index runs = 1;
  for (std::size_t axis = 1; axis < outer; ++axis) runs *= shape[axis];
  for (Index run = 0; run < runs; ++run) {
    Index offset = sample * strides[0];
    Index rest = run;
    for (std::size_t axis = outer - 1; axis > 0; rest /= shape[axis--])
      offset += rest % shape[axis] * strides[axis];
    visit(offset, stride, length);
  }
}

template <class Visit>
void for_each_value(const Samples& array, Index sample, Visit visit) {
  std::array<double, 256> buffer;
  for_each_run(array, sample, [&](Index offset, Index stride, Index count) {
    for (Index done = 0; done < count; done += std::ssize(buffer)) {
      const auto values = std::span(buffer).first(std::min(std::ssize(buffer), count - done));
      array.read(offset + done * stride, stride, values);
      std::ranges::for_each(values, visit);
    }
  });
}

/// Axes of length 1 change no element's place, so [N] and [N, 1] are the same targets.
std::vector<Index> long_axes(std::span<const Index> extents) {
  std::vector<Index> axes(extents.begin(), extents.end());
  std::erase(axes, 1);
  return axes;
}

void check(const Samples& array, const data::Field& field, bool may_ignore,
           const std::string& name) {
  const std::span shape(array.shape);
  if (shape.empty() || long_axes(shape.subspan(1)) != long_axes(field.shape.extents())) {
    const std::string sample = to_string(field.shape).substr(1);
    throw InputError(std::format("{} must have the shape [samples{}{}, not {}", name,
                                 field.shape.rank() > 0 ? ", " : "", sample,
                                 to_string(Shape(shape))));
  }
  if (shape[0] < 1) throw InputError(name + " must have at least one sample");
  for (Index row = 0; row < shape[0]; ++row)
    for_each_value(array, row, [&](double value) {
      const auto fault = [&](const std::string& what) {
        return InputError(std::format("row {} of {} has {}, which is {}", row, name, value, what));
      };
      if (!(std::abs(value) <= std::numeric_limits<float>::max())) throw fault("no finite float");
      if (field.ids == 0 || (may_ignore && value == ignored_target)) return;
      if (value < 0 || value >= static_cast<double>(field.ids) || value != std::floor(value))
        throw fault(std::format("no whole number from 0 to {}", field.ids - 1));
    });
}

}  // namespace

Extent check_inputs(const Inputs& inputs, const Program& program, bool may_be_short) {
  const std::vector<Samples>& arrays = inputs.arrays;
  if (arrays.size() != program.inputs.size())
    throw InputError(std::format("the model takes {} input array(s), but was given {}",
                                 program.inputs.size(), arrays.size()));
  std::optional<Index> length;
  if (const auto& shape = arrays[0].shape; may_be_short && program.format.input.ids > 0 &&
                                           shape.size() == 2 && shape[1] > 0 &&
                                           shape[1] < program.format.input.shape[-1])
    length = shape[1];
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const data::Field field{length ? Shape{*length} : program.graph.type(program.inputs[i]).shape,
                            program.format.input.ids};
    check(arrays[i], field, false, arrays.size() == 1 ? "the inputs" : std::format("input {}", i));
    if (arrays[i].shape[0] != arrays[0].shape[0])
      throw InputError(std::format("input {} has {} samples, but input 0 has {}", i,
                                   arrays[i].shape[0], arrays[0].shape[0]));
  }
  return {arrays[0].shape[0], length};
}

void check_targets(const Samples& targets, data::Field field, Extent extent,
                   const std::string& name) {
  if (extent.length && field.shape.rank() > 0) field.shape = {*extent.length};
  check(targets, field, true, name);
  if (targets.shape[0] != extent.samples)
    throw InputError(std::format("there are {} samples in {}, but {} in the inputs",
                                 targets.shape[0], name, extent.samples));
}

void gather(const Samples& array, Index first, const TensorView& out) {
  float* floats = out.floats();
  for (Index row = 0; row < out.shape[0]; ++row) {
    if (out.dtype == DType::I32) {
      auto* ids = out.row(row).as<std::int32_t>();
      for_each_value(array, first + row,
                     [&](double id) { *ids++ = static_cast<std::int32_t>(id); });
    } else {
      for_each_run(array, first + row, [&](Index offset, Index stride, Index count) {
        array.read(offset, stride, std::span(floats, count));
        floats += count;
      });
    }
  }
}

}  // namespace snug
