// Text from a run's language model: a continuation, or a conversation.
export module snug.generation;

export import :chat;
export import :generator;
