module;
#include <filesystem>
#include <functional>
#include <iostream>
#include <utility>

module snug.cli;

import snug.hub;
import snug.streams;
import snug.tokenizer;

namespace snug::cli {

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
