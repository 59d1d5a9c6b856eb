// Reading the JSON that people write, with errors that name the place at fault.
export module snug.json;

export import :field;
export import :lazy_object;
