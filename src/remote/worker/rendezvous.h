#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "base/tensor.h"

namespace millrace::remote {

// Where the tensors that this task sends wait until they are asked for, or the other way round. No tensor at
// all stands for a branch that was not taken. Safe from many threads.
class Rendezvous {
 public:
  // A step, and a name within it.
  using Key = std::pair<int64_t, std::string>;

  struct Taker {
    // Runs at most once, on either side's thread.
    std::function<void(Tensor)> take;
    std::function<bool()> has_given_up;
  };

  void Put(Key key, Tensor tensor, uint64_t context_id);
  void Take(Key key, Taker taker);

  // These drop what nobody has taken.
  void EndStep(int64_t step);
  void EndContext(uint64_t context_id);
  void DropTakersThatGaveUp();

 private:
  struct Offer {
    Tensor tensor;
    uint64_t context_id;
  };

  std::mutex mutex_;
  std::multimap<Key, Offer> offers_;
  std::multimap<Key, Taker> takers_;
};

}  // namespace millrace::remote
