#include "tern/proto/cycle_record.h"

#include <google/protobuf/descriptor.h>
#include <gtest/gtest.h>

namespace tern::proto {
namespace {

TEST(Wire, EveryFieldOfACycleSurvivesTheRoundTrip) {
  using google::protobuf::FieldDescriptor;
  v1::Cycle cycle;
  const auto* reflection = v1::Cycle::GetReflection();
  for (int i = 0; i < v1::Cycle::descriptor()->field_count(); ++i) {
    const FieldDescriptor* field = v1::Cycle::descriptor()->field(i);
    const int64_t distinct = (int64_t{1} << 60) + i;
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) reflection->SetInt64(&cycle, field, distinct);
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT64) reflection->SetUInt64(&cycle, field, distinct);
  }
  cycle.set_trigger(v1::TRIGGER_PERIODIC);
  cycle.set_minor(true);
  cycle.set_gc_cpu_fraction(0.1);
  cycle.set_procs(3);
  EXPECT_EQ(to_record(cycle).trigger, Trigger::periodic);
  EXPECT_EQ(to_message(to_record(cycle)).DebugString(), cycle.DebugString());
}

}  // namespace
}  // namespace tern::proto
