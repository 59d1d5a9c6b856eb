module;
#include <algorithm>
#include <boost/json.hpp>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

module snug.charts;

namespace snug {

namespace fs = std::filesystem;

Document::Document(const fs::path& path, std::string_view opening)
    : path_(path), opening_(opening), pending_(opening) {
  try {
    require_place_free();
    const fs::path target = fs::weakly_canonical(fs::absolute(path));  // a link stays a link
    File::create_folder(target.parent_path());
    file_.emplace(target);
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot write " + path.string() + ": " + error.code().message());
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

void Document::write(std::string_view text) {
  constexpr std::size_t piece_bytes = 32 * kib;
  pending_ += text;
  if (pending_.size() < piece_bytes) return;
  file_->file().append(pending_);
  pending_ = std::string();
}

void Document::publish() {
  file_->file().append(pending_);
  require_place_free();  // the run itself may have written there since
  file_->publish();
}

void Document::require_place_free() const {
  const bool exists = fs::exists(path_);
  if (exists ? !fs::is_regular_file(path_) : !path_.has_filename())
    throw InputError("cannot write " + path_.string() + ": it is not a regular file");
  if (!exists) return;
  const File old = File::open(path_);
  std::string start(std::min(old.size(), std::ssize(opening_)), '\0');
  old.read(0, std::as_writable_bytes(std::span(start)));
  if (!start.empty() && start != opening_)
    throw InputError(path_.string() + " holds something else; remove it, or choose another name");
}

std::string quoted_name(std::string_view name) { return boost::json::serialize(name); }

}  // namespace snug
