#pragma once

#include "tern/v1/analysis.pb.h"

namespace tern::agent {

// Its frames are not named: reading debug information could take the memory that a dying service has left.
v1::Census take_census();

}  // namespace tern::agent
