#include "spelling.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <utility>

namespace tern::analysis {
namespace {

constexpr std::pair<std::string_view, std::string_view> kArrays[] = {
    {"ArrayOfPointers", "array with Ptrs"},
    {"ArrayOfData", "array of data"},
    {"ArrayWithText", "array with strings"},
    {"ArrayWithDestructors", "array with destructors"}};

// libstdc++'s nodes, which a managed container keeps in a NodeBlock.
constexpr std::pair<std::string_view, std::string_view> kNodes[] = {
    {"NodeBlock<std::_Rb_tree_node<", "tree node of "},
    {"NodeBlock<std::__detail::_Hash_node<", "hash node of "},
    {"NodeBlock<std::_List_node<", "list node of "},
    {"NodeBlock<std::_Fwd_list_node<", "forward list node of "},
    {"NodeBlock<DequeArray<", "deque node of "}};

// From "T>>", or "T, true>>" for a node that keeps its hash.
std::string_view element_in(std::string_view arguments) {
  for (const std::string_view end : {", true>>", ", false>>", ">>"}) {
    if (arguments.ends_with(end)) return arguments.substr(0, arguments.size() - end.size());
  }
  return arguments;
}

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
  for (const auto& [node, shown] : kNodes) {
    if (own.starts_with(node)) return std::string(shown).append(element_in(std::string_view(own).substr(node.size())));
  }
  if (whole.starts_with("tern::sched::make_task<")) return "callback of a timer or a context";
  return own == "PoolState" ? std::string(kPoolName) : whole;
}

bool is_node_type(std::string_view name) {
  return name == kMallocName ||
         std::ranges::any_of(kNodes, [&](const auto& node) { return name.starts_with(node.second); });
}

bool is_anonymous_type(std::string_view name) {
  return is_node_type(name) || std::ranges::any_of(kArrays, [&](const auto& array) { return array.second == name; });
}

bool is_standard_header(std::string_view path) { return path.find("/include/c++/") != std::string_view::npos; }

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string show_place(const std::string& function, std::string_view file, int line) {
  return file.empty() ? function : function + " (" + base_name(file) + ':' + std::to_string(line) + ')';
}

}  // namespace tern::analysis
