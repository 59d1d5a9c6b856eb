module;
#include <functional>
#include <string>

module snug.cli;

namespace snug::cli {

int inspect(const Arguments& arguments) {
  const Inspection inspection =
      inspect_run(config::load_run(arguments.file, arguments.overrides), arguments.rows, notice);
  show(arguments.json ? to_json(inspection) + '\n' : to_text(inspection));
  return Done;
}

}  // namespace snug::cli
