// A tree of JSON takes many times the memory of its text, so the text is measured first.
export module snug.streams:json_size;

import snug.textio;

export namespace snug::data {

/// Whether the JSON has more than `most` values; it is read in bounded memory. Throws InputError,
/// with Boost's few words on the fault, if what comes before them is no JSON.
bool has_more_values(TextReader text, Index most);

}  // namespace snug::data
