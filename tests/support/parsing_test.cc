// What the agent and the command make of text from outside.
#include <gtest/gtest.h>

#include <random>

#include "tern/support/address.h"
#include "tern/support/error.h"
#include "tern/support/frames.h"
#include "tern/support/secrets.h"
#include "tern/support/text.h"
#include "tern/v1/runtime.pb.h"

namespace tern::support {
namespace {

TEST(Address, ReadsWhatPeopleType) {
  for (const auto& [typed, meant] :
       std::initializer_list<std::pair<const char*, const char*>>{{"unix:/run/a.sock", "unix:/run/a.sock"},
                                                                  {"unix:///run/a.sock", "unix:/run/a.sock"},
                                                                  {"UNIX:Relative.sock\n", "unix:Relative.sock"},
                                                                  {"/run/a:b.sock", "unix:/run/a:b.sock"},
                                                                  {" LocalHost:7071 ", "localhost:7071"},
                                                                  {"[::1]:0", "[::1]:0"},
                                                                  {":65535", ":65535"}}) {
    EXPECT_EQ(Address::parse(typed).text(), meant);
  }
}

TEST(Address, RejectsTheRest) {
  for (const char* text : {"", "7071", "unix:", "host:", "host:65536", "host:-1", "host:80x", "::1:80", "[name]:80",
                           "http://host:80", "a b:80", "user@host:80"}) {
    EXPECT_THROW(Address::parse(text), Error) << text;
  }
  EXPECT_NO_THROW(Address::parse("unix:" + std::string(107, 'x')));
  EXPECT_THROW(Address::parse("unix:" + std::string(108, 'x')), Error);
}

TEST(Address, IsLoopbackOnlyByItsSpelling) {
  for (const char* text : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1"}) {
    EXPECT_TRUE(Address::parse(text).is_loopback()) << text;
  }
  for (const char* text : {":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1", "localhost.example:1"}) {
    EXPECT_FALSE(Address::parse(text).is_loopback()) << text;
  }
}

TEST(Token, MatchesOnlyItself) {
  EXPECT_TRUE(token_matches("abab", "abab"));
  for (const char* offered : {"", "ab", "ababab", "abaB", "xbab"}) EXPECT_FALSE(token_matches(offered, "abab"));
  EXPECT_FALSE(token_matches("", ""));
  EXPECT_EQ(bearer_token("bEARER  abab "), "abab");
  EXPECT_EQ(bearer_token("Basic abab"), "");
  EXPECT_EQ(bearer_token("Bear"), "");
}

TEST(Text, ControlCharactersAreSpelledOutAndLettersKept) {
  EXPECT_EQ(printable("\x1b[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(printable("\xc2\x9b|\x9b|\xc2"), "\\x9b|?|?");
  EXPECT_EQ(printable("größe £ 缓存"), "größe £ 缓存");
}

TEST(Text, AnyBytesBecomeAStringThatProtobufAccepts) {
  std::mt19937 random(1);
  const std::string alphabet = "a\x80\x90\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf5\xf8\xff";
  for (int round = 0; round < 20'000; ++round) {
    std::string bytes(random() % 7, '\0');
    for (char& byte : bytes) byte = alphabet[random() % alphabet.size()];
    v1::Process process;
    process.set_name(valid_utf8(bytes));
    ASSERT_TRUE(process.ParseFromString(process.SerializeAsString())) << testing::PrintToString(bytes);
  }
}

TEST(Text, DurationsAreReadAsInGoOrAsSeconds) {
  EXPECT_EQ(parse_duration("1h30m"), 5'400'000'000'000);
  EXPECT_EQ(parse_duration(" 0.25 "), 250'000'000);
  EXPECT_EQ(parse_duration("10MS"), 10'000'000);
  for (const char* text : {"", "0", "0s", "-1s", "inf", ".", "1.2.3", "10 minutes", "99999999999h"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Frames, AFunctionGoesWithoutItsParameters) {
  EXPECT_EQ(function_name("_ZN4shop5serveEi"), "shop::serve");
  EXPECT_EQ(function_name("_ZZN4shop5serveEPFviEENKUlcE1_clEc"), "shop::serve::{lambda#3}");
  EXPECT_EQ(function_name("_ZZNK12_GLOBAL__N_14Shop5serveEvENKUlvE_clEv"),
            "(anonymous namespace)::Shop::serve::{lambda#1}");
  EXPECT_EQ(function_name("_Znot mangled()"), "_Znot mangled()");
}

TEST(Frames, LibrariesAreToldFromTheProgramWithoutDebugInformation) {
  for (const char* symbol : {"_ZNSt6vectorIiSaIiEE9push_backERKi", "_ZNKSt8functionIFvvEEclEv", "_ZSt11make_uniqueIiEv",
                             "_ZZNSt6thread3runEvENKUlvE_clEv", "_ZN9__gnu_cxx13new_allocatorIiE8allocateEm", "zmalloc",
                             "PyMem_RawRealloc"}) {
    EXPECT_TRUE(is_library_code(symbol, "")) << symbol;
  }
  for (const char* symbol :
       {"_ZN5Store3addEv", "_Z11leak_mallocv", "_ZL4StopSt6vectorIiSaIiEE", "allocate_session", "main"})
    EXPECT_FALSE(is_library_code(symbol, "")) << symbol;
  EXPECT_FALSE(is_library_code("leak_malloc", "leaks.cc"));
  EXPECT_TRUE(is_library_code("fopen", "", "/lib/x86_64-linux-gnu/libc.so.6"));
  EXPECT_EQ(owner_of("_ZN4tern4heap12_GLOBAL__N_18any_nameEm", ""), Owner::runtime);
}

TEST(Frames, PtrsAbiTagIsLeftOut) {
  EXPECT_EQ(function_name("_Z4loadB4ternv"), "load");
  EXPECT_EQ(demangled("_Z4keepN4tern3PtrB4ternIiEE"), "keep(tern::Ptr<int>)");
  EXPECT_EQ(untagged_symbol("_Z4keepN4tern3PtrB4ternIiEE"), "_Z4keepN4tern3PtrIiEE");
  EXPECT_EQ(untagged_symbol("_ZN2DB4tern4loadEv"), "_ZN2DB4tern4loadEv");  // DB::tern::load has no tag.
}

}  // namespace
}  // namespace tern::support
