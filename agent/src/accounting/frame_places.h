// Turns addresses of code into places in files, which another process can name.
#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "loaded_files.h"
#include "tern/v1/analysis.pb.h"

namespace tern::agent {

class FramePlaces {
 public:
  // Lists in `modules` the files that the frames refer to.
  explicit FramePlaces(google::protobuf::RepeatedPtrField<v1::Census::Module>& modules) : modules_(modules) {}

  // Leaves out an address that is in no file.
  void add(std::span<const uintptr_t> frames, v1::Census::Entry& entry);

 private:
  google::protobuf::RepeatedPtrField<v1::Census::Module>& modules_;
  const LoadedCode code_;
  std::map<const LoadedFile*, int> indexes_;
};

}  // namespace tern::agent
