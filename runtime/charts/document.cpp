module;
#include <boost/json.hpp>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

module snug.charts;

import snug.memory;

namespace snug {

namespace fs = std::filesystem;

Document::Document(const fs::path& path) {
  try {
    if (fs::exists(path) ? !fs::is_regular_file(path) : !path.has_filename())
      throw InputError("cannot write " + path.string() + ": it is not a regular file");
    path_ = fs::weakly_canonical(fs::absolute(path));  // a link stays a link
    partial_ = path_.string() + ".partial";
    File::create_folder(path_.parent_path());
    file_ = File::create(partial_);
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot write " + path.string() + ": " + error.code().message());
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

Document::~Document() {
  std::error_code ignored;
  if (file_) fs::remove(partial_, ignored);
}

void Document::write(std::string_view text) {
  constexpr std::size_t piece_bytes = 32 * kib;
  pending_ += text;
  if (pending_.size() < piece_bytes) return;
  file_->append(pending_);
  pending_ = std::string();
}

void Document::publish() {
  file_->append(pending_);
  fs::rename(partial_, path_);
  file_.reset();
}

std::string quoted_name(std::string_view name) { return boost::json::serialize(name); }

}  // namespace snug
