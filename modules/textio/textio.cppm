// Text in any encoding, and CSV.
export module snug.textio;

export import snug.core;
export import :csv;
export import :reader;
