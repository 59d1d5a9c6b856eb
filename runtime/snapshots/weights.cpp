// Where weights get their first values.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.snapshots;

import snug.models;
import snug.streams;

namespace snug {
namespace {

[[noreturn]] void refuse(const Graph::Tensor& tensor, const data::Array& array, const char* what) {
  throw InputError(array.name() + ": \"" + tensor.name + "\" " + what);
}

constexpr const char* not_finite = "holds a value that is not finite";
constexpr Index chunk = 4096;

/// The elements from number `start` on of the file's tensor, whatever its dtype and copies.
void convert_checked(const Graph::Tensor& tensor, const std::vector<data::Array>& copies,
                     Index start, const TensorView& values) {
  std::array<float, chunk> first_buffer;
  std::array<float, chunk> other_buffer;
  for (Index at = 0; at < values.elements(); at += chunk) {
    const auto first = std::span(first_buffer).first(std::min(chunk, values.elements() - at));
    const auto other = std::span(other_buffer).first(first.size());
    copies[0].read(start + at, first);
    if (values.dtype == DType::I64 && !(std::abs(first[0]) <= 0x1p53))
      refuse(tensor, copies[0], "is no count");
    if (!all_finite({std::as_writable_bytes(first).data(), {std::ssize(first)}}))
      refuse(tensor, copies[0], not_finite);
    for (const data::Array& copy : std::span(copies).subspan(1)) {
      copy.read(start + at, other);
      if (!std::ranges::equal(first, other))
        refuse(tensor, copies[0],
               tensor.tile ? "differs from lm_head.weight, to which it is tied; set "
                             "model.config.tie_word_embeddings to false"
                           : "is shared in the model, but its copies in the file differ");
    }
    if (traits_of(values.dtype).is_float) {
      encode(first, values, at);
    } else if (values.dtype != DType::I64) {
      refuse(tensor, copies[0], "has another dtype than the optimizer keeps it in");
    } else {  // batch norm's count, which a float may not hold
      double count = 0;
      copies[0].read(0, std::span(&count, 1));
      *values.as<std::int64_t>() = static_cast<std::int64_t>(count);
    }
  }
}

/// A piece of a tensor, or of a tile, from its element `first` on.
void read_checked(const Graph::Tensor& tensor, const std::vector<data::Array>& copies, Index first,
                  const TensorView& piece) {
  const Index start = tensor.first_element() + tensor.slice().first + first;
  const TensorView values = own_part(tensor, first, piece);
  if (copies.size() > 1 || !copies[0].is_stored_as(values.dtype)) {
    convert_checked(tensor, copies, start, values);
    return;
  }
  copies[0].copy(start, values);
  if (!all_finite(values)) refuse(tensor, copies[0], not_finite);
}

using Arrays = std::map<std::string, data::Array>;

/// Removes those that are the tensor under any of its names.
std::vector<data::Array> take_copies(Arrays& arrays, const Graph::Tensor& tensor) {
  std::vector<data::Array> copies;
  const auto take = [&](const std::string& name) {
    if (auto entry = arrays.extract(name)) copies.push_back(std::move(entry.mapped()));
  };
  take(tensor.name);
  std::ranges::for_each(tensor.aliases, take);
  return copies;
}

void require_shape(const std::vector<data::Array>& copies, const std::string& name,
                   const Shape& shape) {
  for (const data::Array& copy : copies)
    if (copy.shape() != shape)
      throw InputError(std::format(R"({} gives "{}" the shape {}, but the model needs {})",
                                   copy.name(), name, to_string(copy.shape()), to_string(shape)));
}

/// The tensors of the adapter that a model starts from, by the model's names for them.
Arrays open_adapter(const config::Model& model, std::initializer_list<const Arrays*> bases) {
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  Arrays arrays;
  if (transformer == nullptr || !transformer->adapter.start) return arrays;
  for (const auto& [key, array] : data::open_safetensors(*transformer->adapter.start).tensors)
    if (const auto name = nn::weight_of_peft(key)) arrays.emplace(*name, array);
  // A head that is untied, and not replaced, is the base's token table under any prefix.
  if (const auto& table = transformer->adapter.untied_table)
    for (const Arrays* base : bases)
      for (const auto& [name, array] : *base)
        if (table->ends_with(name)) arrays.emplace(nn::head_weight, array);
  return arrays;
}

using Stored = std::map<std::string, std::vector<data::Array>>;

std::set<std::string> frozen_names(const Program& program) {
  std::set<std::string> names;
  for (const TensorId id : program.graph.persistent_tensors())
    if (const Graph::Tensor& tensor = program.graph.tensors()[id];
        tensor.kind == TensorKind::Parameter)
      names.insert(tensor.name);
  for (const ParameterGradient& trained : program.gradients)
    names.erase(program.graph.tensors()[trained.parameter].name);
  return names;
}

std::set<std::string> quantized_names(const Graph& graph) {
  std::set<std::string> names;
  for (const TensorId id : graph.persistent_tensors())
    if (is_quantized(graph.type(id).dtype)) names.insert(graph.tensors()[id].name);
  return names;
}

/// The frozen weights that are held with the values of their file.
std::set<std::string> exact_frozen_names(const Program& program) {
  std::set<std::string> names = frozen_names(program);
  for (const std::string& name : quantized_names(program.graph)) names.erase(name);
  return names;
}

Arrays arrays_of(const std::set<std::string>& names, const Stored& stored) {
  Arrays arrays;
  for (const std::string& name : names)
    if (const auto found = stored.find(name); found != stored.end())
      arrays.emplace(name, found->second[0]);
  return arrays;
}

std::set<std::string> frozen_bf16_of(const Program& program, const Stored& stored) {
  std::set<std::string> names = exact_frozen_names(program);
  std::erase_if(names, [&](const std::string& name) {
    const auto found = stored.find(name);
    return found == stored.end() || found->second[0].shape().rank() != 2 ||
           !found->second[0].is_bf16();
  });
  return names;
}

template <class Take>
void for_each_chunk(const data::Array& array, Take take) {
  std::array<float, chunk> buffer;
  for (Index at = 0, count = array.shape().elements(); at < count; at += chunk) {
    const auto values = std::span(buffer).first(std::min(chunk, count - at));
    array.read(at, values);
    take(at, TensorView{std::as_writable_bytes(values).data(), {std::ssize(values)}});
  }
}

void add_values(data::Checksum& checksum, const data::Array& array) {
  for_each_chunk(array, [&](Index, const TensorView& values) {
    checksum.add(std::span(values.data, values.bytes()));
  });
}

Fingerprint fingerprint_of(const std::string& name, const data::Array& array) {
  const Graph::Tensor whole{.name = name};
  Fingerprint fingerprint;
  for_each_chunk(array,
                 [&](Index at, const TensorView& values) { fingerprint.add(whole, at, values); });
  return fingerprint;
}

bool is_of_base(const Graph::Tensor& tensor) {
  return tensor.kind == TensorKind::Parameter && !nn::is_adapter(tensor.name);
}

/// Whether the program's snapshots may leave the frozen weights in `source`. Not in what only
/// model.weights names: a run that starts from such a snapshot needs that key for it.
bool can_leave_in(const std::optional<std::filesystem::path>& source, const config::Run& run,
                  const Program& program, bool is_found_base) {
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  if (!source || model == nullptr || !model->lora || program.gradients.empty()) return false;
  if (run.output.dir && holds_starting_model({.weights = source}, *run.output.dir)) return false;
  return (model->folder && same_file(*source, *model->folder)) ||
         (is_found_base && source != run.model.weights);
}

/// Whether those are the model's own starting weights. Throws InputError if they are missing.
bool is_start_of(const config::Model& model, const std::optional<std::filesystem::path>& file,
                 Contents contents) {
  if (file != model.weights || contents != Contents::Weights) return false;
  if (model.weights_fault) throw InputError(*model.weights_fault);
  return true;
}

/// PyTorch too accepts a file without batch norm's count, and LoRA starts from a model without
/// adapters.
void require_optional(const Graph::Tensor& tensor, Contents contents,
                      const std::optional<std::filesystem::path>& file) {
  if (!file || tensor.type.dtype == DType::I64 ||
      (contents == Contents::Weights && nn::is_adapter(tensor.name)))
    return;
  throw InputError(std::format(R"({} lacks the {} "{}")", file->string(),
                               tensor.stored ? "weight" : "optimizer state", tensor.name));
}

/// A pretrained model's head may be for another task, or for other classes.
void drop_other_heads(const config::Model& model, const Graph& graph, Arrays& arrays) {
  const config::Transformer* transformer = model.transformer();
  if (transformer == nullptr) return;
  std::set<std::string> own;
  for (const TensorId id : graph.persistent_tensors())
    if (const Graph::Tensor& tensor = graph.tensors()[id];
        !model.has_new_head() || !transformer->gives_logits(tensor.name)) {
      own.insert(tensor.name);
      own.insert(tensor.aliases.begin(), tensor.aliases.end());
    }
  std::erase_if(arrays, [&](const auto& entry) {
    return transformer->is_of_other_head(entry.first) && !own.contains(entry.first);
  });
}

bool starts_from_seed(const config::Model& model, bool is_start, const Graph::Tensor& tensor) {
  return is_start && model.transformer() != nullptr && model.transformer()->is_in_head(tensor.name);
}

void require_none_left(const Arrays& arrays, const std::filesystem::path& file) {
  for (const auto& [name, array] : arrays)
    if (!nn::is_derived_buffer(name))
      throw InputError(
          std::format(R"({} holds "{}", which the model does not have)", file.string(), name));
}

}  // namespace

StartingWeights::StartingWeights(const Program& program, const config::Run& run,
                                 const std::optional<std::filesystem::path>& file,
                                 Contents contents, bool holds_base)
    : seed_(run.seed) {
  const bool is_start = is_start_of(run.model, file, contents);
  auto [arrays, metadata] = file ? open_state(*file, contents) : data::Safetensors();
  const std::optional<BaseRecord> record = base_record_in(metadata);
  FoundBase base;
  std::optional<std::filesystem::path> source = file;  // of the frozen weights
  if (record && !holds_base) {
    base = find_base(run, *file, *record);
    borrowed_ = Borrowed{record->fingerprint, other_base_message(base.path, *file, *record)};
    source = base.path;
  }
  std::set<std::string> frozen;
  if (can_leave_in(source, run, program, needs_base())) {
    base_.emplace(*source);
    frozen = frozen_names(program);
  }
  Arrays adapter = is_start ? open_adapter(run.model, {&arrays, &base.tensors}) : Arrays();
  const Graph& graph = program.graph;
  if (is_start) drop_other_heads(run.model, graph, arrays);
  for (const auto& [shape, tiles] : graph.whole_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[tiles[0]];
    if (!belongs(tensor, contents)) continue;
    std::vector<data::Array> copies = take_copies(arrays, tensor);
    std::vector<data::Array> newer = take_copies(adapter, tensor);
    const bool is_in_base = is_of_base(tensor) && (!record || copies.empty());
    if (is_in_base && record && holds_base) {
      kept_.insert(tensor.name);
      continue;
    }
    if (is_in_base && borrowed_) {
      copies = take_copies(base.tensors, tensor);
      borrowed_->add(tensor.name, shape, copies, /*is_replaced=*/!newer.empty());
    }
    if (!newer.empty())
      copies = std::move(newer);
    else if (is_in_base && frozen.contains(tensor.name) && !copies.empty())
      base_->add(tensor.name, copies);
    require_shape(copies, tensor.name, shape);
    if (!copies.empty())
      stored_[tensor.name] = std::move(copies);
    else if (!starts_from_seed(run.model, is_start, tensor))
      require_optional(tensor, contents, file);
  }
  frozen_bf16_ = frozen_bf16_of(program, stored_);
  if (!file) return;
  require_none_left(arrays, *file);
  provenance_ = provenance_in(metadata, program.format, *file);
}

void StartingWeights::Borrowed::add(const std::string& name, const Shape& shape,
                                    const std::vector<data::Array>& copies, bool is_replaced) {
  if (copies.empty() || copies[0].shape() != shape) throw InputError(refusal);
  if (is_replaced)
    replaced.add(fingerprint_of(name, copies[0]));
  else
    names.insert(name);
}

std::string StartingWeights::checksum() const {
  data::Checksum checksum;
  for (const auto& [name, copies] : stored_) add_values(checksum, copies[0]);
  return checksum.text();
}

std::string StartingWeights::frozen_checksum(const Program& program) const {
  data::Checksum checksum;
  for (const std::string& name : frozen_names(program))
    if (stored_.contains(name) && !nn::is_adapter(name)) add_values(checksum, stored_.at(name)[0]);
  return checksum.text();
}

std::map<std::string, data::Array> StartingWeights::frozen_arrays(const Program& program) const {
  return arrays_of(exact_frozen_names(program), stored_);
}

std::map<std::string, data::Array> StartingWeights::quantized_arrays(const Program& program) const {
  return arrays_of(quantized_names(program.graph), stored_);
}

void StartingWeights::require_base(Fingerprint found) const {
  if (!borrowed_) return;
  found.add(borrowed_->replaced);
  if (found.text() != borrowed_->fingerprint) throw InputError(borrowed_->refusal);
}

void StartingWeights::check(const Graph& graph) const {
  std::array<std::int64_t, chunk> buffer;
  Fingerprint borrowed;
  for (const TensorId id : graph.persistent_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[id];
    const auto found = stored_.find(tensor.name);
    if (found == stored_.end()) continue;
    // A narrow weight is widened for a file that has it wider, so no value may be rounded here.
    const bool widens = tensor.type.dtype == DType::BF16 && !found->second[0].is_bf16();
    const DType dtype = widens || is_quantized(tensor.type.dtype) ? DType::F32 : tensor.type.dtype;
    const Index most = Bytes{sizeof buffer} / size_of(dtype);
    for (Index first = 0, count = tensor.slice().count; first < count; first += most) {
      const TensorView values{
          reinterpret_cast<std::byte*>(buffer.data()), {std::min(most, count - first)}, dtype};
      read_checked(tensor, found->second, first, values);
      if (is_borrowed(tensor.name)) borrowed.add(tensor, first, values);
    }
  }
  require_base(borrowed);
}

std::optional<FrozenBase> StartingWeights::load(const Graph& graph, const Executor& executor) {
  Fingerprint borrowed;
  Fingerprint frozen;
  for (const TensorId id : graph.persistent_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[id];
    if (kept_.contains(tensor.name)) continue;
    const auto found = stored_.find(tensor.name);
    const bool is_frozen = base_ && base_->contains(tensor.name);
    Fingerprint own;
    const auto fill = [&](Index first, const TensorView& values) {
      if (found != stored_.end())
        read_checked(tensor, found->second, first, values);
      else
        nn::initialize(tensor, seed_, first, values);
    };
    write_original(graph, executor, id, fill, [&](Index first, const TensorView& values) {
      if (is_frozen || is_borrowed(tensor.name)) own.add(tensor, first, values);
    });
    if (is_frozen) frozen.add(own);
    if (is_borrowed(tensor.name)) borrowed.add(own);
  }
  require_base(borrowed);
  if (!base_ || base_->empty()) return std::nullopt;
  base_->record.fingerprint = frozen.text();
  return std::exchange(base_, {});
}

}  // namespace snug
