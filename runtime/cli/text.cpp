module;
#include <filesystem>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.cli;

import snug.hub;
import snug.streams;
import snug.tokenizer;

namespace snug::cli {

int generate(const Arguments& arguments) {
  if (arguments.top_k && arguments.temperature == 0)
    throw InputError("--top-k needs a --temperature above 0");
  Results text;
  const auto print = [&](std::string_view piece) {
    if (!arguments.json) text.write(piece);
    std::cout.flush();
  };
  const GenerationReport report =
      generate_run(config::load_run(arguments.file, arguments.overrides), arguments.prompt,
                   {arguments.tokens, arguments.temperature, arguments.top_k}, arguments.weights,
                   print, {.notice = notice});
  if (arguments.json)
    show(to_json(report) + '\n');
  else
    text.write("\n");
  return Done;
}

int tokenize(const Arguments& arguments) {
  const data::Tokenizer tokenizer(hub::locate(arguments.file, {}, hub::Part::Tokenizer).path);
  const File text = data::open_plain_text(arguments.inputs, {}, data::LineEnds::AsWritten);
  // JSON is whole or absent, so a fault in the text must show before any of it is printed.
  if (arguments.json) tokenizer.encode(text, [](data::Token) {});
  std::cout << (arguments.json ? R"({"ids":[)" : "");
  const char* separator = "";
  tokenizer.encode(text, [&](data::Token id) {
    std::cout << std::exchange(separator, arguments.json ? "," : " ") << id;
  });
  std::cout << (arguments.json ? "]}\n" : "\n");
  return Done;
}

}  // namespace snug::cli
