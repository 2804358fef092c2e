#pragma once

#include "common/clock.h"
#include "common/status.h"
#include "trainer_client/feed_stage.h"

namespace feedbench::trainer_client {

// What the accelerator does with a batch, in two parts between which the ranks meet. Each returns
// how much of its time counts as work.
class Step {
 public:
  virtual ~Step() = default;

  // The batch became usable at `began`.
  virtual StatusOr<Duration> Compute(const UsableBatch& usable, Instant began) = 0;

  // The rest of its time goes to the other ranks.
  virtual StatusOr<Duration> Update() = 0;
};

}  // namespace feedbench::trainer_client
