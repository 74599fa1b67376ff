// Tables and their headings, as the verbs print them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tern/v1/agent.pb.h"

namespace tern::cli {

// "cache, pid 12 on db1, up 3h12m".
std::string show_process(const v1::Process& process, const v1::Sample& sample);

// Lines whose columns line up. Cells may be untrusted. `alignment` has an 'r' for each column that is set to the right.
using Row = std::vector<std::string>;
std::string show_table(const std::vector<Row>& rows, std::string_view alignment = "");

// Each value, and where it came from.
std::string show_settings(const google::protobuf::RepeatedPtrField<v1::Setting>& settings);

}  // namespace tern::cli
