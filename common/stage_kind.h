#pragma once

#include <array>

#include "protos/batch.pb.h"
#include "protos/stage.pb.h"

namespace feedbench {

// A stage of the wire protocol, as a result names it.
inline Stage::Kind KindOf(StageSpan::Stage stage) {
  constexpr std::array kKinds = {Stage::storage, Stage::decode, Stage::network, Stage::feed};
  return StageSpan::Stage_IsValid(stage) ? kKinds[stage] : Stage::unknown;
}

}  // namespace feedbench
