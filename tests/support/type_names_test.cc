#include "tern/support/type_names.h"

#include <gtest/gtest.h>

namespace tern::support {
namespace {

TEST(TypeNames, AreAsPeopleWriteThem) {
  EXPECT_EQ(plain_type("std::vector<std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> > >"),
            "std::vector<std::string>");
  EXPECT_EQ(plain_type("tern::gc::(anonymous namespace)::ArrayOfData"), "array of data");
  EXPECT_EQ(plain_type("{anonymous}::ArrayOfData"), "array of data");
  EXPECT_EQ(plain_type("tern::sched::make_task<void (*)()>(void (*)())::Typed"), "callback of a timer or a context");
}

TEST(TypeNames, AContainersBlocksGoByTheContainerUnderEitherCompiler) {
  const std::pair<const char*, const char*> names[] = {
      {"NodeBlock<std::_Rb_tree_node<std::pair<const std::__cxx11::basic_string<char>, tern::Ptr<{anonymous}::S> > > >",
       "node of std::map<std::string, tern::Ptr<S>>"},
      {"tern::gc::NodeBlock<std::__detail::_Hash_node<std::pair<const std::pair<int, long>, tern::Ptr<S>>, true>>",
       "node of std::unordered_map<std::pair<int, long>, tern::Ptr<S>>"},
      {"NodeBlock<std::_Rb_tree_node<std::pair<const S* const, tern::Ptr<S> > > >",
       "node of std::map<const S*, tern::Ptr<S>>"},
      {"tern::gc::NodeBlock<std::_Rb_tree_node<std::pair<S *const, tern::Ptr<S>>>>",
       "node of std::map<S *, tern::Ptr<S>>"},
      {"NodeBlock<std::_Rb_tree_node<std::pair<int, tern::Ptr<S> > > >",
       "node of std::set<std::pair<int, tern::Ptr<S>>>"},
      {"NodeBlock<std::__detail::_Hash_node<tern::Ptr<S>, false> >", "node of std::unordered_set<tern::Ptr<S>>"},
      {"NodeBlock<std::_List_node<tern::Function<void(int, int)> > >",
       "node of std::list<tern::Function<void(int, int)>>"},
      {"NodeBlock<std::_Fwd_list_node<tern::String> >", "node of std::forward_list<tern::String>"},
      {"tern::gc::NodeBlock<tern::gc::DequeArray<tern::Ptr<S>>>", "node of std::deque<tern::Ptr<S>>"},
      {"NodeBlock<std::__detail::_Hash_node_base* [13]>", "buckets of a hash table"},
      {"tern::gc::NodeBlock<tern::Ptr<S> *[8]>", "index of a container"},
      {"{anonymous}::IndexBlock", "index of a container"}};
  for (const auto& [given, shown] : names) {
    EXPECT_EQ(plain_type(given), shown);
    EXPECT_NE(storage_of(shown), Storage::none) << shown;
  }
  EXPECT_EQ(container_of("node of std::list<tern::String>"), "std::list<tern::String>");
  EXPECT_EQ(storage_of("Session"), Storage::none);
}

}  // namespace
}  // namespace tern::support
