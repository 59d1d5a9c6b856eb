// From a row of any form but plain text to the messages that a template takes.
module snug.text:conversation;

import snug.chat;
import :record;
import :rows;

namespace snug::data {

/// Throws InputError for a message that is malformed, or if no turn would be trained.
Conversation conversation_of(Record& record, RowForm form);

}  // namespace snug::data
