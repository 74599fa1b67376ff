#include "tern/support/type_names.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "tern/support/text.h"

namespace tern::support {
namespace {

constexpr std::string_view kNodePrefix = "node of ";
constexpr std::string_view kBuckets = "buckets of a hash table";
constexpr std::string_view kIndex = "index of a container";

constexpr std::pair<std::string_view, std::string_view> kArrays[] = {
    {"ArrayOfPointers", "array with Ptrs"},
    {"ArrayOfData", "array of data"},
    {"ArrayWithText", "array with strings"},
    {"ArrayWithDestructors", "array with destructors"},
    {"IndexBlock", kIndex},
    {"SharedBlocks::Shared", "blocks of a tern::Allocator"}};

// The multi forms have the same nodes as these.
struct NodeTemplate {
  std::string_view name;
  std::string_view of_values;
  std::string_view of_pairs{};
};
constexpr NodeTemplate kNodes[] = {{"std::_Rb_tree_node", "std::set", "std::map"},
                                   {"std::__detail::_Hash_node", "std::unordered_set", "std::unordered_map"},
                                   {"std::_List_node", "std::list"},
                                   {"std::_Fwd_list_node", "std::forward_list"},
                                   {"DequeArray", "std::deque"}};

void drop_default_arguments(std::string& name) {
  for (const std::string_view usual :
       {", std::char_traits<", ", std::allocator<", ", std::less<", ", std::hash<", ", std::equal_to<",
        ", std::default_delete<", ", tern::Hash<", ", tern::Equal<"}) {
    for (size_t start = 0; (start = name.find(usual, start)) != std::string::npos;) {
      size_t end = start + usual.size();
      for (int depth = 1; depth > 0 && end < name.size(); ++end)
        depth += static_cast<int>(name[end] == '<') - static_cast<int>(name[end] == '>');
      name.erase(start, end - start);
    }
  }
}

// What is between the brackets, if `type` is an instance of `name`.
std::optional<std::string_view> arguments_of(std::string_view name, std::string_view type) {
  if (!type.starts_with(name) || !type.substr(name.size()).starts_with('<') || !type.ends_with('>'))
    return std::nullopt;
  return type.substr(name.size() + 1, type.size() - name.size() - 2);
}

// The first argument, and the others from the comma on.
std::pair<std::string_view, std::string_view> split_first(std::string_view arguments) {
  size_t end = 0;
  for (int depth = 0; end < arguments.size() && (depth > 0 || arguments[end] != ','); ++end) {
    const char letter = arguments[end];
    depth += static_cast<int>(letter == '<' || letter == '(') - static_cast<int>(letter == '>' || letter == ')');
  }
  return {arguments.substr(0, end), arguments.substr(end)};
}

// "K, V", if the element is a map's.
std::optional<std::string> key_and_value(std::string_view element) {
  constexpr std::string_view kConst = "const";
  const auto [key, rest] = split_first(arguments_of("std::pair", element).value_or(""));
  if (key.ends_with("*const") || key.ends_with("* const"))
    return std::string(trim(key.substr(0, key.size() - kConst.size()))) += rest;
  if (key.starts_with("const ")) return std::string(trim(key.substr(kConst.size()))) += rest;
  return std::nullopt;
}

// `room` is the argument of a gc::NodeBlock.
std::string block_name(std::string_view room) {
  for (const NodeTemplate& node : kNodes) {
    const std::optional<std::string_view> arguments = arguments_of(node.name, room);
    if (!arguments) continue;
    const std::string_view element = split_first(*arguments).first;
    const std::optional<std::string> pair = node.of_pairs.empty() ? std::nullopt : key_and_value(element);
    return std::string(kNodePrefix).append(pair ? node.of_pairs : node.of_values) + '<' +
           pair.value_or(std::string(element)) + '>';
  }
  return std::string(room.starts_with("std::__detail::_Hash_node_base") ? kBuckets : kIndex);
}

}  // namespace

std::string plain_name(std::string name) {
  drop_default_arguments(name);
  absl::StrReplaceAll(
      {{"{anonymous}::", ""}, {"(anonymous namespace)::", ""}, {"__cxx11::", ""}, {"[abi:cxx11]", ""}, {" >", ">"}},
      &name);
  return absl::StrReplaceAll(
      name, {{"std::basic_string<char>", "std::string"}, {"std::basic_string_view<char>", "std::string_view"}});
}

std::string plain_type(const std::string& name) {
  std::string whole = plain_name(name);
  // GCC leaves "tern::gc::" out of the names that it gives there, and Clang does not.
  const std::string own = absl::StrReplaceAll(whole, {{"tern::gc::", ""}});
  for (const auto& [array, shown] : kArrays) {
    if (own == array) return std::string(shown);
  }
  if (const std::optional<std::string_view> room = arguments_of("NodeBlock", own)) return block_name(*room);
  for (const std::string_view block : {"std::_Sp_counted_ptr_inplace", "std::__shared_ptr_emplace"}) {
    if (const auto arguments = arguments_of(block, whole))
      return std::string(split_first(*arguments).first) += kSharedSuffix;
  }
  if (whole.starts_with("tern::sched::make_task<")) return "callback of a timer or a context";
  return own == "PoolState" ? std::string(kPoolName) : whole;
}

Storage storage_of(std::string_view plain_type) {
  if (plain_type.starts_with(kNodePrefix)) return Storage::node;
  const bool is_array = std::ranges::any_of(kArrays, [&](const auto& array) { return array.second == plain_type; });
  return is_array || plain_type == kBuckets ? Storage::array : Storage::none;
}

std::string_view container_of(std::string_view plain_type) {
  return plain_type.starts_with(kNodePrefix) ? plain_type.substr(kNodePrefix.size()) : "";
}

}  // namespace tern::support
