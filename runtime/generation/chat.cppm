// A conversation with a language model, through its chat template.
module;
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

export module snug.generation:chat;

import snug.chat;
import snug.programs;
import snug.report;
import snug.sampling;
import :generator;

export namespace snug {

class Chat {
 public:
  /// Throws InputError if the model has no template. The generator must outlive this.
  Chat(Generator& generator, std::optional<std::string> system, const GenerateOptions& options);

  /// For more than one turn: loads the model, with `context` positions or else as many as suit the
  /// budget. Returns them. From then on, the oldest turns make room for new ones.
  Index start(std::optional<Index> context);
  /// A bound on the bytes of a message, once it has started.
  Bytes longest_message() const;

  /// Without `start` there can be only one call, which loads the model. A message that is refused
  /// with an InputError, or for which `tick` throws, is no part of the conversation.
  GenerationReport answer(const std::string& message, const TextSink& print, const Tick& tick);

 private:
  struct Turn {
    std::string message;
    std::string answer;
  };

  /// The prompt for a message, after the turns from `first` on.
  std::vector<data::Token> ids_for(const std::string& message, std::size_t first) const;
  std::vector<data::Token> make_room_for(const std::string& message);

  Generator& generator_;
  data::ChatTemplate template_;
  std::optional<data::Token> end_of_turn_;
  std::optional<std::string> system_;
  GenerateOptions options_;
  std::optional<Index> context_;
  std::vector<Turn> turns_;
};

}  // namespace snug
