#include "remote/worker/rendezvous.h"

namespace millrace::remote {

void Rendezvous::Put(Key key, Tensor tensor, uint64_t context_id) {
  std::unique_lock lock(mutex_);
  auto taker = takers_.extract(key);
  if (!taker) {
    offers_.emplace(std::move(key), Offer{std::move(tensor), context_id});
    return;
  }
  lock.unlock();
  taker.mapped().take(std::move(tensor));
}

void Rendezvous::Take(Key key, Taker taker) {
  std::unique_lock lock(mutex_);
  auto offer = offers_.extract(key);
  if (!offer) {
    takers_.emplace(std::move(key), std::move(taker));
    return;
  }
  lock.unlock();
  taker.take(std::move(offer.mapped().tensor));
}

void Rendezvous::EndStep(int64_t step) {
  const std::lock_guard lock(mutex_);
  auto offer = offers_.lower_bound({step, ""});
  while (offer != offers_.end() && offer->first.first == step) offer = offers_.erase(offer);
}

void Rendezvous::EndContext(uint64_t context_id) {
  const std::lock_guard lock(mutex_);
  std::erase_if(offers_, [&](const auto& offer) { return offer.second.context_id == context_id; });
}

void Rendezvous::DropTakersThatGaveUp() {
  const std::lock_guard lock(mutex_);
  std::erase_if(takers_, [](const auto& taker) { return taker.second.has_given_up(); });
}

}  // namespace millrace::remote
