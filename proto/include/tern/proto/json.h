#pragma once

#include <string>
#include <string_view>

namespace google::protobuf {
class Message;
}

namespace tern::proto {

// One line of ASCII, with the schema's field names and with zeros written out. Protobuf's own printer puts 64-bit
// integers in quotes, which makes jq and JavaScript compare them as text; here they are numbers. Protobuf's parsers
// accept both. If `event` is given, it comes first, under the key "event".
std::string to_json(const google::protobuf::Message& message, std::string_view event = {});

}  // namespace tern::proto
