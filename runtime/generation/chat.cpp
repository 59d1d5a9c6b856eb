module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

module snug.generation;

import snug.snapshots;
import snug.streams;
import snug.textio;
import snug.trainer;

namespace snug {
namespace {

// Unless the user names a context. A longer one makes every token slower.
constexpr Index most_context = 8192;
constexpr Index least_context = 256;

data::ChatTemplate template_of(const config::Transformer& model) {
  if (const std::optional<data::ChatTemplate> found = chat_template_of(model)) return *found;
  throw InputError(
      "the model has no chat template, so it knows no conversations; to continue a text, use snug "
      "generate");
}

}  // namespace

Chat::Chat(Generator& generator, std::optional<std::string> system, const GenerateOptions& options)
    : generator_(generator),
      template_(template_of(generator.model())),
      end_of_turn_(template_.end_of_turn(generator.tokenizer())),
      system_(std::move(system)),
      options_(options) {
  check_options(options);
}

Index Chat::start(std::optional<Index> context) {
  const Index positions = generator_.model().positions;
  if (context > positions)
    throw InputError(
        std::format("--context is {}, but the model has only {} positions", *context, positions));
  ids_for("Hello", 0);  // a template that refuses the system prompt says so before the first turn
  const Index most = context.value_or(std::min(positions, most_context));
  context_ = generator_.start(most, context.value_or(std::min(most, least_context)),
                              data::ChatTemplate::most_memory);
  return *context_;
}

Bytes Chat::longest_message() const { return most_bytes_per_position * *context_; }

std::vector<data::Token> Chat::ids_for(const std::string& message, std::size_t first) const {
  data::Conversation conversation;
  if (system_) conversation.add("system", *system_);
  for (const Turn& turn : turns_ | std::views::drop(first)) {
    conversation.add("user", turn.message);
    conversation.add("assistant", turn.answer);
  }
  conversation.add("user", message);
  return template_.prompt(conversation, generator_.tokenizer());
}

std::vector<data::Token> Chat::make_room_for(const std::string& message) {
  const auto fits = [&](std::size_t first, Index positions) {
    Bytes bytes = std::ssize(message);
    for (const Turn& turn : turns_ | std::views::drop(first))
      bytes += std::ssize(turn.message) + std::ssize(turn.answer);
    return bytes <= most_bytes_per_position * positions &&
           std::ssize(ids_for(message, first)) <= positions;
  };
  if (!fits(turns_.size(), *context_))
    throw InputError(std::format(
        "the message is too long for a context of {} tokens; shorten it, or raise --context",
        *context_));
  const Index room = *context_ - std::min(options_.tokens, *context_ / 4);
  if (!turns_.empty() && !fits(0, room)) {
    // The turns that stay must be read again, so enough go that this is seldom needed.
    std::size_t first = 1;
    while (first < turns_.size() && !fits(first, room - room / 4)) ++first;
    turns_.erase(turns_.begin(), turns_.begin() + static_cast<std::ptrdiff_t>(first));
    generator_.notice()(
        std::format("the context of {} tokens is full, so the oldest turns are dropped; {} stay",
                    *context_, turns_.size()));
  }
  return ids_for(message, 0);
}

GenerationReport Chat::answer(const std::string& message, const TextSink& print, const Tick& tick) {
  // One that is too long may have been cut inside a character, and is refused for its length.
  if (const Bytes valid = std::ssize(data::valid_utf8_start(message));
      valid < std::ssize(message) && (!context_ || std::ssize(message) <= longest_message()))
    throw InputError(std::format("the message is not valid UTF-8 after {} bytes", valid));
  std::vector<data::Token> ids = context_ ? make_room_for(message) : ids_for(message, 0);
  GenerateOptions options = options_;
  const Index positions = context_.value_or(generator_.model().positions);
  if (std::ssize(ids) > positions)
    throw InputError(std::format("the prompt has {} tokens, but the model has only {} positions",
                                 ids.size(), positions));
  options.tokens = std::min(options.tokens, positions - std::ssize(ids) + 1);
  const Prompt prompt =
      generator_.prompt({std::move(ids), end_of_turn_, /*is_question=*/true}, options);
  if (!context_) generator_.start(prompt);
  GenerationReport report = generator_.generate(prompt, print, tick);
  // An answer that is cut short may end inside a character.
  turns_.push_back({message, Decoder("UTF-8").decode(report.text)});
  return report;
}

}  // namespace snug
