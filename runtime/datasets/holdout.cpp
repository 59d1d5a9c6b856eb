module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.datasets;

namespace snug {
namespace {

using data::Kinship;

/// A snapshot of the first release tells only its settings, and how many samples it trained on.
std::optional<data::Split> split_by_settings(const config::Settings& settings, Index samples) try {
  const auto seed = number_in<std::uint64_t>(settings, "seed");
  const double fraction = number_in<double>(settings, "data.validation").value_or(0);
  if (std::isnan(fraction) || fraction < 0 || fraction >= 1) return std::nullopt;
  const bool shuffles = settings.contains("data.shuffle") && settings.at("data.shuffle") == "true";
  const auto split = data::Split::of(samples, fraction, shuffles ? seed : std::nullopt);
  const bool agrees = number_in<Index>(settings, "the number of samples") == samples - split.held;
  return agrees ? std::optional(split) : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

/// Which classes the samples have. One float target has two.
std::vector<bool> classes_in(const data::Dataset& dataset, const data::SampleFormat& format) {
  const data::Sample sample(format);
  std::vector<bool> found(std::max<Index>(format.target.ids, 2));
  for (Index index = 0; index < dataset.size(); ++index) {
    dataset.read(index, sample.input, sample.target);
    const Index target = format.target.ids > 0 ? *sample.target.as<std::int32_t>()
                                               : std::lround(*sample.target.floats());
    if (target != ignored_target) found[target] = true;
  }
  return found;
}

/// The tail of a file that is sorted by class may be all that it has of one.
void require_every_class(const data::Split& split, const data::DatasetPtr& all,
                         const data::SampleFormat& format) {
  const std::vector<bool> trained = classes_in(*split.training(all), format);
  const std::vector<bool> held = classes_in(*split.held_out(all), format);
  for (Index index = 0; index < std::ssize(held); ++index)
    if (held[index] && !trained[index])
      throw InputError(std::format(
          "data.shuffle is false, so data.validation holds out the last {} samples, and class {} "
          "(from 0) is in no other, so it would never be learned; set data.shuffle to true",
          split.held, index));
}

}  // namespace

data::Content content_of(const config::Source& source) {
  using enum config::Source::Format;
  if (source.format == Synthetic) return data::Content::Generated;
  return source.format == Text ? data::Content::Stream : data::Content::Rows;
}

data::Split split_of(const config::Run& run, Index samples) {
  // Files are often sorted by class, so a run that shuffles does not just take the tail.
  return data::Split::of(samples, run.data.held_out,
                         run.data.shuffle ? std::optional(run.seed) : std::nullopt);
}

Holdout hold_out(const config::Run& run, const data::DatasetPtr& all,
                 const data::SampleFormat& format, const Provenance& weights, bool own) {
  const data::Content content = content_of(run.data.source);
  const data::Lineage known = weights.lineage.value_or(data::Lineage{});
  const data::Scan found = data::scan(*all, format, content, known.data);
  const bool is_binary = run.loss == config::Loss::BceWithLogits && found.has_binary_targets;
  Holdout result{{.data = found.fingerprint, .has_binary_targets = is_binary}};

  std::optional<data::Split> earlier;
  if (weights.lineage) {
    result.kinship = found.kinship;
    if (found.kinship == Kinship::Same || found.kinship == Kinship::Extends) earlier = known.split;
  } else if (weights.settings.contains("the number of samples")) {
    earlier = split_by_settings(weights.settings, all->size());
    result.kinship = earlier ? Kinship::Same : Kinship::Unrelated;
  }
  if (run.data.held_out == 0) return result;

  data::Split& split = result.lineage.split;
  if (earlier) {
    split = *earlier;
  } else if (!result.kinship || (!own && result.kinship == Kinship::Unrelated)) {
    split = split_of(run, all->size());
    const bool classifies = !run.model.has_task(config::ModelTask::Language) &&
                            format.target.shape.elements() == 1 &&
                            (format.target.ids > 0 || is_binary);
    if (classifies && !split.seed && content == data::Content::Rows)
      require_every_class(split, all, format);
  }
  return result;
}

std::string why_none_is_unseen(const Holdout& holdout) {
  const bool is_known = holdout.kinship == Kinship::Same || holdout.kinship == Kinship::Extends;
  return std::string(is_known ? "the weights have learned from this data with none of it held out"
                              : "the data is not as it was when the weights learned from it") +
         ", so data.validation cannot hold out samples that they have not seen; give it a file of "
         "its own";
}

}  // namespace snug
