#include "trainer_client/source/trial_source.h"

#include <algorithm>

#include "common/capacity.h"
#include "pipeline/read_sizes.h"

namespace feedbench {

StatusOr<std::unique_ptr<TrialSource>> TrialSource::Create(const Trial& trial,
                                                           const Dataset* dataset,
                                                           BufferPool& buffers,
                                                           const std::stop_token& stop,
                                                           KnownServers* known) {
  const Order& order = trial.open().order();
  const bool decoded = (order.scope() == Order::WHOLE || order.scope() == Order::DECODE_ALONE) &&
                       !trial.dataset().opaque();
  const bool arrives_encoded =
      decoded && trial.trainer_workers() > 0 && order.recipe().payload() == Recipe::ENCODED;
  const bool decodes_here = decoded && (arrives_encoded || !trial.has_route());
  std::unique_ptr<TrialSource> self(new TrialSource(
      trial.memory_bytes() > 0 ? trial.memory_bytes() : DefaultMemoryBudget(HostMemoryBytes())));
  if (decodes_here || !trial.has_route())
    self->threads_.emplace(decodes_here ? trial.trainer_workers() : 0);
  if (!trial.has_route() && order.scope() != Order::BLANK && CheckOrder(order).ok())
    self->reading_.GrowTowards(LeastReadingMemory(*dataset, order));
  const auto resources = [&](Credit& credit, BufferPool& pool) {
    return Resources{credit, *self->threads_, self->memory_, pool};
  };
  BufferPool& arrivals = arrives_encoded ? self->encoded_buffers_ : buffers;
  const SourceOpener open_loader = [&](const Order& wanted,
                                       Credit& credit) -> StatusOr<std::unique_ptr<BatchSource>> {
    if (!trial.has_route()) return OpenPipeline(dataset, wanted, resources(credit, arrivals));
    Open open = trial.open();
    *open.mutable_order() = wanted;
    ASSIGN_OR_RETURN(
        std::unique_ptr<RemoteSource> remote,
        RemoteSource::Create(trial.route(), open, trial.dataset(),
                             known != nullptr ? *known : self->own_known_, credit, arrivals, stop));
    if (&credit == &self->credit_) self->remote_ = remote.get();
    return remote;
  };
  if (arrives_encoded) {
    Order here = order;
    here.set_workers(trial.trainer_workers());
    ASSIGN_OR_RETURN(self->source_,
                     OpenDecoder(open_loader, here, resources(self->credit_, buffers)));
  } else {
    ASSIGN_OR_RETURN(self->source_, open_loader(order, self->credit_));
  }
  return self;
}

void TrialSource::Widen(uint32_t connections) {
  if (remote_ != nullptr) remote_->Widen(connections);
}

std::vector<ServerRecord> TrialSource::servers() const {
  return remote_ != nullptr ? remote_->records() : std::vector<ServerRecord>();
}

Duration TrialSource::round_trip() const {
  Duration longest{};
  for (const ServerRecord& server : servers()) {
    if (server.probe) longest = std::max(longest, server.probe->round_trip);
  }
  return longest;
}

}  // namespace feedbench
