// Names a census's allocation sites from the program's files.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "spelling.h"
#include "tern/v1/analysis.pb.h"

namespace tern::analysis {

class SiteNames {
 public:
  // The name of a site that has no frame of the program's own.
  static constexpr const char* kLibraryCode = analysis::kLibraryCode;

  SiteNames();
  ~SiteNames();

  // The innermost frame that is the program's own, as "function (file:line)". Where that has no symbol, it is
  // "file+0xADDRESS under function", with the next frame that has one. If none has, or if the file is missing or is
  // another build, it is several frames as "file+0xADDRESS". Empty if the entry has none.
  std::string name(const v1::Census& census, const v1::Census::Entry& entry);

  // About the files that could not be used.
  const std::set<std::string>& notes() const { return notes_; }

 private:
  class File;

  File& open(const v1::Census::Module& module);

  std::map<std::string, std::unique_ptr<File>> files_;
  std::set<std::string> notes_;
};

}  // namespace tern::analysis
