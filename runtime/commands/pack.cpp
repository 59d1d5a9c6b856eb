module;
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

module snug.commands;

import snug.deadline;
import snug.pack;
import snug.schedule;
import snug.textio;

namespace snug {

Placement pack_buffers(const std::filesystem::path& file, std::optional<Bytes> capacity,
                       double effort) {
  const Deadline deadline = Deadline::after(effort);
  const std::string text = read_text(file, largest_buffer_file);
  try {
    const BufferTable table = parse_buffer_table(text);
    const Bytes peak = peak_of(table.buffers);
    const Packing packing =
        pack(table.buffers, {capacity, effort, deadline.leaving_time_to_finish()});
    return {.fits = packing.status == Packing::Status::Fits,
            .proven_impossible = packing.status == Packing::Status::Impossible,
            .height = packing.height,
            .lower_bound = peak,
            .ids = table.ids,
            .offsets = packing.offsets,
            .table = format_buffer_table(table, packing.offsets)};
  } catch (const InputError& error) {
    throw InputError(file.string() + ": " + error.what());
  }
}

}  // namespace snug
