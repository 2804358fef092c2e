#include "trainer_client/source/trial_source.h"

#include "trainer_client/source/remote_source.h"

namespace feedbench {

StatusOr<std::unique_ptr<TrialSource>> TrialSource::Create(const Trial& trial,
                                                           const Dataset* dataset,
                                                           BufferPool& buffers) {
  const Order& order = trial.open().order();
  const bool decoded = (order.scope() == Order::WHOLE || order.scope() == Order::DECODE_ALONE) &&
                       !trial.dataset().opaque();
  const bool arrives_encoded = decoded && order.recipe().payload() == Recipe::ENCODED;
  const bool decodes_here = decoded && (arrives_encoded || !trial.has_route());
  std::unique_ptr<TrialSource> self(new TrialSource(decodes_here ? trial.trainer_workers() : 0));
  if (trial.has_route()) {
    ASSIGN_OR_RETURN(self->server_, ProbeServer(trial.route().address()));
  }

  BufferPool& arrivals = arrives_encoded ? self->encoded_buffers_ : buffers;
  const SourceOpener open_loader = [&](const Order& wanted, Credit& credit) {
    if (!self->server_) return OpenPipeline(dataset, wanted, {credit, self->workers_, arrivals});
    Open open = trial.open();
    *open.mutable_order() = wanted;
    return OpenRemoteSource(trial.route(), open, *self->server_, credit, arrivals);
  };
  if (arrives_encoded) {
    Order here = order;
    here.set_workers(trial.trainer_workers());
    ASSIGN_OR_RETURN(self->source_,
                     OpenDecoder(open_loader, here, {self->credit_, self->workers_, buffers}));
  } else {
    ASSIGN_OR_RETURN(self->source_, open_loader(order, self->credit_));
  }
  return self;
}

}  // namespace feedbench
