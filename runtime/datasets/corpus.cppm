// Which files a run's text comes from.
module;
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.datasets:corpus;

import snug.config;
import snug.report;
import snug.text;
import :formats;

namespace snug {

/// By their resolved paths, with what each is.
using Places = std::map<std::filesystem::path, std::string>;

Places places_of(const OwnFiles& own);

/// What `path` serves as, if it is one of `places` or a run's output folder.
std::optional<std::string> other_use_of(const std::filesystem::path& path, const Places& places);

/// None if this entry of a folder may be data.
std::optional<std::string> why_no_data(const std::filesystem::path& path, const Places& places,
                                       const data::EncodingName& encoding);

/// Gathers what is left out of the data, to tell of it in a few lines however much it is.
class Omissions {
 public:
  void add(const std::filesystem::path& path, const std::string& reason);
  void tell(const Notice& notice) const;

 private:
  std::vector<std::string> first_;
  Index count_ = 0;
};

/// A source's files, without those `places`.
std::vector<std::string> listed(const config::Source& source, const Places& places,
                                Omissions& omissions);

/// The files of the run's training or validation `source`, without the run's own files and those of
/// the other source.
std::vector<std::string> files_of(const config::Run& run, const config::Source& source,
                                  Omissions& omissions);
std::vector<std::filesystem::path> paths_of(const config::Run& run, const config::Source& source,
                                            Omissions& omissions);

data::RowSyntax syntax_of(const config::Source& source);

}  // namespace snug
