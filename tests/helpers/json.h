#pragma once

#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

namespace tern::test {

// What `tern --json` printed, after any notices on stderr.
template <typename Message>
Message parse_json(const std::string& output) {
  Message message;
  const size_t start = std::min(output.find('{'), output.size());
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(output.substr(start), &message).ok()) << output;
  return message;
}

}  // namespace tern::test
