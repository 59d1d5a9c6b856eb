// The ids that a tokenizer puts around a text, and around a pair of texts.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer;

import :config;
import :json;
import :rules;
import :steps;

namespace snug::data::tokenization {
namespace {

using enum LayoutItem::Kind;

constexpr std::size_t most_in_template = 256;  // of its pieces, and of their ids

Layout read_layout(const Json& pieces, const Json& step) {
  const auto check_size = [](std::size_t size) {
    if (size > most_in_template)
      throw InputError(
          std::format("TemplateProcessing adds more than {} tokens", most_in_template));
  };
  check_size(pieces.list().size());
  Layout layout;
  for (const Json& piece : pieces.list()) {
    const bool is_text = !piece["Sequence"].is_null();
    const Json& item = piece.at(is_text ? "Sequence" : "SpecialToken");
    const std::string& name = item.at("id").string();
    const Token type = item["type_id"].is_null() ? 0 : item["type_id"].id();
    if (is_text)
      layout.push_back({.kind = name == "A" ? FirstText : SecondText, .type = type});
    else
      for (const Json& id : step.at("special_tokens").at(name).at("ids").list())
        layout.push_back({Special, id.id(), type});
    check_size(layout.size());
  }
  return layout;
}

void read_template(const Json& step, Rules& rules) {
  rules.single = read_layout(step.at("single"), step);
  const auto count = [&](LayoutItem::Kind kind) {
    return std::ranges::count(rules.single, kind, &LayoutItem::kind);
  };
  if (count(FirstText) != 1 || count(SecondText) > 0)
    throw InputError(R"(TemplateProcessing's "single" must hold $A once)");
  if (!step["pair"].is_null()) rules.pair = read_layout(step["pair"], step);
}

/// RoBERTa doubles the separator between two texts, where BERT gives the second another type.
void set_bert_layouts(Token cls, Token sep, bool is_roberta, Rules& rules) {
  rules.pair = rules.single = {{Special, cls}, {FirstText}, {Special, sep}};
  if (is_roberta) rules.pair.push_back({Special, sep});
  const Token type = is_roberta ? 0 : 1;
  rules.pair.insert(rules.pair.end(), {{SecondText, 0, type}, {Special, sep, type}});
}

Token id_in_pair(const Json& pair) {
  if (pair.list().size() != 2)
    throw InputError(std::format(R"("{}" must be a token and its id)", pair.key));
  return pair.items[1].id();
}

Token id_of(std::string_view key, const std::optional<std::string>& content, const Rules& rules) {
  for (const AddedToken& token : rules.added)
    if (token.content == content) return token.id;
  throw InputError(std::format("its class needs a {}, but the folder names none", key));
}

void read_processors(const Json& processor, Rules& rules) {
  bool has_layout = false;
  for (const Json* step : flatten(processor, "processors")) {
    const std::string& type = type_of(*step);
    if (type == "ByteLevel") continue;  // it changes offsets only
    if (type == "TemplateProcessing")
      read_template(*step, rules);
    else if (type == "BertProcessing" || type == "RobertaProcessing")
      set_bert_layouts(id_in_pair(step->at("cls")), id_in_pair(step->at("sep")),
                       type == "RobertaProcessing", rules);
    else
      refuse("post-processor", *step);
    if (has_layout) refuse("second post-processor", *step);
    has_layout = true;
  }
}

}  // namespace

Layout bare_layout(int texts) {
  Layout layout{{FirstText}, {.kind = SecondText, .type = 1}};
  layout.resize(texts);
  return layout;
}

void read_post_processor(const Json& processor, const Config& config, Rules& rules) {
  rules.single = bare_layout(1);
  rules.pair = bare_layout(2);
  if (config.kind == Class::Bert || config.kind == Class::Roberta)
    set_bert_layouts(id_of("cls_token", config.cls_token, rules),
                     id_of("sep_token", config.sep_token, rules), config.kind == Class::Roberta,
                     rules);
  else
    read_processors(processor, rules);

  std::vector<Token>* side = &rules.leading;
  for (const LayoutItem& item : rules.single) {
    if (item.kind == Special)
      side->push_back(item.token);
    else
      side = &rules.trailing;
    rules.size = std::max<Index>(rules.size, item.token + 1);
  }
}

}  // namespace snug::data::tokenization
