#include "tern/analysis/profile_top.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <map>
#include <set>

#include "sorting.h"
#include "spelling.h"
#include "tern/support/error.h"
#include "tern/support/frames.h"
#include "tern/support/text.h"

namespace tern::analysis {
namespace {

namespace pprof = v1::pprof;

[[noreturn]] void refuse() { throw support::Error("the agent sent a malformed profile", std::errc::bad_message); }

// Ids count from 1, in the order of the list.
template <typename List>
const auto& by_id(const List& list, uint64_t id) {
  if (id - 1 >= static_cast<uint64_t>(list.size())) refuse();
  return list[static_cast<int>(id - 1)];
}

// A hostile profile may overflow, which must only give a wrong sum.
int64_t sum(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b)); }

class Tally {
 public:
  explicit Tally(const pprof::Profile& profile) : profile_(profile) {}

  std::string text(int64_t index) const {
    return support::valid_utf8(by_id(profile_.string_table(), static_cast<uint64_t>(index) + 1));
  }

  void add(const pprof::Sample& sample, int64_t value, bool by_site) {
    Blame blame;
    std::set<std::string> callers;
    std::string innermost;
    for (const uint64_t id : sample.location_id()) {
      const pprof::Location& location = by_id(profile_.location(), id);
      const std::string object =
          location.mapping_id() != 0 ? text(by_id(profile_.mapping(), location.mapping_id()).filename()) : "";
      for (const pprof::Line& line : location.line()) {
        const pprof::Function& function = by_id(profile_.function(), line.function_id());
        const std::string name = plain_name(text(function.name()));
        const std::string symbol = function.system_name() != 0 ? text(function.system_name()) : name;
        const std::string file = text(function.filename());
        const auto number = static_cast<int>(line.line());
        if (innermost.empty()) innermost = name;
        callers.insert(by_site ? show_place(name, file, number) : name);
        if (support::is_library_code(symbol, file, object) ||
            support::owner_of(symbol, file) != support::Owner::program) {
          blame.add_library(symbol);
        } else if (name.find("+0x") != std::string::npos) {
          blame.add_address(name);
        } else {
          blame.add_function(name, file, number);
        }
      }
    }
    const std::string own = by_site ? blame.text() : innermost;
    callers.insert(own);
    rows_[own].first = sum(rows_[own].first, value);
    for (const std::string& caller : callers) rows_[caller].second = sum(rows_[caller].second, value);
  }

  void fill(v1::ProfileTop& top, size_t most_rows) const {
    for (const auto& [name, values] : rows_) {
      if (values.first == 0) continue;
      v1::ProfileTop::Row& row = *top.add_rows();
      row.set_name(name);
      row.set_flat(values.first);
      row.set_cumulative(values.second);
    }
    sort_down(*top.mutable_rows(), [](const auto& row) { return row.flat(); });
    for (; static_cast<size_t>(top.rows_size()) > most_rows; top.mutable_rows()->RemoveLast())
      top.set_omitted_rows(top.omitted_rows() + 1);
  }

 private:
  const pprof::Profile& profile_;
  std::map<std::string, std::pair<int64_t, int64_t>> rows_;
};

}  // namespace

pprof::Profile read_pprof(std::string_view file) {
  google::protobuf::io::ArrayInputStream zipped(file.data(), static_cast<int>(file.size()));
  google::protobuf::io::GzipInputStream plain(&zipped);
  pprof::Profile profile;
  if (!profile.ParseFromZeroCopyStream(&plain) || profile.sample_type().empty()) refuse();
  return profile;
}

v1::ProfileTop profile_top(const pprof::Profile& profile, size_t most_rows) {
  if (profile.sample_type().empty()) refuse();
  int column = profile.sample_type_size() - 1;
  for (int i = 0; i < profile.sample_type_size(); ++i) {
    if (profile.sample_type(i).type() == profile.default_sample_type()) column = i;
  }
  Tally tally(profile);
  v1::ProfileTop top;
  top.set_type(tally.text(profile.sample_type(column).type()));
  top.set_unit(tally.text(profile.sample_type(column).unit()));
  for (const int64_t comment : profile.comment()) top.add_notes(tally.text(comment));
  // A goroutine's or a wait's innermost frame is Tern's call, which says less than the line that made it.
  const bool by_site = top.type() != "cpu";
  for (const pprof::Sample& sample : profile.sample()) {
    if (column >= sample.value_size()) refuse();
    if (sample.value(column) == 0) continue;
    top.set_total(sum(top.total(), sample.value(column)));
    tally.add(sample, sample.value(column), by_site);
  }
  tally.fill(top, most_rows);
  return top;
}

}  // namespace tern::analysis
