// What the readers of all formats share. Everything streams through small buffers.
export module snug.streams;

export import snug.os;
export import snug.textio;
export import :checksum;
export import :files;
export import :json;
export import :spelling;
export import :unicode;
