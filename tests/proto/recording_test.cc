#include "tern/proto/recording.h"

#include <gmock/gmock.h>

#include "analysis/steady.h"
#include "helpers/directory.h"
#include "tern/support/error.h"

namespace tern::proto {
namespace {

using analysis_test::kMiB;
using analysis_test::steady;
using test::contents;
using test::TemporaryDirectory;

auto fails_with(const std::string& text) { return testing::ThrowsMessage<support::Error>(testing::HasSubstr(text)); }

// With a frame for each sample.
std::string recorded(const v1::History& history) {
  const TemporaryDirectory directory;
  RecordingWriter writer(directory / "file");
  v1::History part;
  *part.mutable_process() = history.process();
  EXPECT_EQ(writer.append(Track::identity, part), 0);
  for (const v1::Sample& sample : history.samples()) {
    part.Clear();
    *part.add_samples() = sample;
    EXPECT_EQ(writer.append(Track::samples, part), 0);
  }
  return contents(directory / "file");
}

TEST(Recording, KeepsTheNewestSamplesInOrderAndNeverGrows) {
  const std::string file = recorded(steady(40'000));
  EXPECT_EQ(file.size(), kRecordingSize);
  const v1::History history = parse_recording(file);
  EXPECT_EQ(history.process().name(), "shop");
  EXPECT_EQ(history.damaged_frames(), 0);
  ASSERT_GT(history.samples_size(), 3600);
  ASSERT_LT(history.samples_size(), 20'000);
  uint64_t expected = 40'001 - history.samples_size();
  for (const v1::Sample& sample : history.samples()) ASSERT_EQ(sample.number(), ++expected);
}

TEST(Recording, AWriteThatIsCutAtAnyByteLosesOnlyItsOwnFrame) {
  const std::string before = recorded(steady(20'000));
  const std::string after = recorded(steady(20'001));
  const size_t first = std::ranges::mismatch(before, after).in1 - before.begin();
  const int kept = parse_recording(before).samples_size();
  for (size_t cut = 0; cut < 64; cut += 7) {
    const v1::History history = parse_recording(after.substr(0, first + cut) + before.substr(first + cut));
    EXPECT_EQ(history.samples().rbegin()->number(), 20'001);
    EXPECT_GE(history.samples_size(), kept - 2);
    EXPECT_EQ(history.damaged_frames(), 0);
  }
}

TEST(Recording, ADamagedFrameIsLeftOutAndCounted) {
  std::string file = recorded(steady());
  file[9000] ^= 1;
  const v1::History history = parse_recording(file);
  EXPECT_EQ(history.samples_size(), 60);
  EXPECT_EQ(history.damaged_frames(), 1);
}

TEST(Recording, AFileThatCannotBeReadSaysWhy) {
  const std::string good = recorded(steady());
  const auto with = [&](size_t offset, char byte) { return std::string(good).replace(offset, 1, 1, byte); };
  std::string false_frames = good.substr(0, 24);
  const std::string false_frame = recording_frame(Track::samples, 0, std::string(kMiB, 'x')).substr(0, 16);
  while (false_frames.size() < good.size()) false_frames += false_frame;
  const std::pair<std::string, const char*> cases[] = {
      {"", "not a Tern recording"},
      {"\x7f"
       "ELF, and so on",
       "not a Tern recording"},
      {good.substr(0, 12), "truncated inside its header"},
      {good.substr(0, 100'000), "truncated, to 100000 of 2621440 bytes"},
      {with(8, 2), "version 2 of the format"},
      {with(22, 1), "header is corrupt"},
      {with(52, '!'), "names the process is damaged"},
      {recorded(steady(-1)), "no sample"},
      {false_frames.substr(0, good.size()), "corrupt throughout"},
  };
  for (const auto& each : cases) EXPECT_THAT([&] { parse_recording(each.first); }, fails_with(each.second));
}

}  // namespace
}  // namespace tern::proto
