#include "remote/worker/step.h"

#include "base/text.h"

namespace millrace::remote {
namespace {

// How soon a wait notices that it is no longer wanted.
constexpr std::chrono::milliseconds kPollPeriod(50);

std::string IncarnationText(uint64_t incarnation) { return fmt::format("{:016x}", incarnation); }

std::string KeyOf(const AttrMap& attrs, LoopPosition position) {
  return fmt::format("{};{};{};{};{}:{}", attrs.Get("send_device").String(),
                     IncarnationText(attrs.Get("send_device_incarnation").Int()),
                     attrs.Get("recv_device").String(), attrs.Get("tensor_name").String(), position.frame,
                     position.iteration);
}

Outgoing ReplyWith(const Tensor& tensor) {
  // TensorFlow expects a tensor even from a branch that was not taken.
  Outgoing reply = Outgoing(tensor ? tensor : Tensor(DType::kF32, {0})).InField(received_field::kTensor);
  WireWriter writer;
  writer.IntIfSet(received_field::kIsDead, tensor ? 0 : 1);
  reply.Append(Outgoing(writer));
  return reply;
}

Tensor TensorOf(const Incoming& reply, const Settings& settings) {
  WireReader tensor = std::string_view();
  for (WireReader reader(reply.bytes()); reader.Next();) {
    if (reader.field() == received_field::kTensor) tensor = reader.Message();
    if (reader.field() == received_field::kIsDead && reader.Bool()) return {};
  }
  return reply.TensorAt(tensor, settings);
}

}  // namespace

void ServeTensor(Commons& commons, const std::shared_ptr<ServedCall>& call, WireReader request) {
  Rendezvous::Key key;
  while (request.Next()) {
    if (request.field() == recv_field::kStep) key.first = request.Int();
    if (request.field() == recv_field::kKey) key.second = request.Bytes();
  }
  std::string_view rest = key.second;
  const std::string_view device = TakeUntil(rest, ';');
  const std::string_view incarnation = TakeUntil(rest, ';');
  Require(!rest.empty(), "'{}' is not a rendezvous key", key.second);
  if (incarnation != IncarnationText(commons.incarnation))
    Fail(Code::kAborted, "the tensor was to come from {} before that task restarted", device);
  const auto answer = [call](const Tensor& tensor) {
    try {
      if (tensor.dtype() == DType::kString) MayBlock();
      call->Answer(ReplyWith(tensor), /*is_last=*/true);
    } catch (...) {
      call->Refuse(CurrentError());
    }
  };
  commons.rendezvous.Take(std::move(key), {answer, [call] { return call->is_over(); }});
}

struct Step::Mailbox {
  struct Letter {
    size_t ticket;
    // From this process, or else from another.
    Tensor tensor;
    Reply reply;
  };

  void Post(Letter letter) {
    const std::lock_guard lock(mutex);
    letters.push_back(std::move(letter));
    has_mail.notify_one();
  }

  std::mutex mutex;
  std::condition_variable has_mail;
  std::deque<Letter> letters;
  std::atomic<bool> is_closed = false;
};

Step::Step(Commons& commons, std::shared_ptr<const View> view, uint64_t context_id, int64_t id,
           const ServedCall& call, Cancellation cancellation)
    : commons_(commons),
      view_(std::move(view)),
      context_id_(context_id),
      id_(id),
      call_(call),
      cancellation_(cancellation),
      mailbox_(std::make_shared<Mailbox>()) {
  MayBlock();
}

Step::~Step() {
  mailbox_->is_closed = true;
  for (const auto& expected : expected_) {
    if (expected.second.call) expected.second.call->Cancel(Code::kCancelled, "the step has ended");
  }
}

void Step::ThrowIfStopped() const {
  cancellation_.ThrowIfStopped();
  if (call_.is_over()) Fail(Code::kCancelled, "the client has given up");
}

void Step::Send(const AttrMap& attrs, LoopPosition position, const Handle* value) {
  ThrowIfStopped();
  Tensor tensor = value != nullptr ? value->Wait().OnHost() : Tensor();
  commons_.rendezvous.Put({id_, KeyOf(attrs, position)}, std::move(tensor), context_id_);
}

void Step::StartReceiving(const AttrMap& attrs, LoopPosition position, size_t ticket) {
  const std::string& sender = attrs.Get("send_device").String();
  const Place* from = view_->Find(sender);
  Require(from != nullptr, "the cluster has no device {} to receive from", sender);
  Expected& expected = expected_[ticket] = {attrs.Get("tensor_type").Type()};
  if (!from->task) {
    return commons_.rendezvous.Take({id_, KeyOf(attrs, position)},
                                    {[mailbox = mailbox_, ticket](Tensor tensor) {
                                       mailbox->Post({ticket, std::move(tensor)});
                                     },
                                     [mailbox = mailbox_] { return mailbox->is_closed.load(); }});
  }
  WireWriter request;
  request.Int(recv_field::kStep, id_);
  request.Bytes(recv_field::kKey, KeyOf(attrs, position));
  request.Int(recv_field::kRequestId, static_cast<int64_t>(RandomId()));
  expected.call = from->task->channel().Open(method::kRecvTensor);
  expected.call->Exchange(Outgoing(request), /*is_last=*/true, [mailbox = mailbox_, ticket](Reply reply) {
    mailbox->Post({ticket, {}, std::move(reply)});
  });
}

Transfers::Arrival Step::WaitForArrival() {
  std::unique_lock lock(mailbox_->mutex);
  while (!mailbox_->has_mail.wait_for(lock, kPollPeriod, [&] { return !mailbox_->letters.empty(); }))
    ThrowIfStopped();
  Mailbox::Letter letter = std::move(mailbox_->letters.front());
  mailbox_->letters.pop_front();
  lock.unlock();

  const Expected expected = expected_.extract(letter.ticket).mapped();
  if (letter.reply.error) throw *letter.reply.error;
  if (expected.call) letter.tensor = TensorOf(letter.reply.message, commons_.settings);
  if (!letter.tensor) return {letter.ticket};
  Require(letter.tensor.dtype() == expected.dtype, "a {} tensor arrived where one of {} was expected",
          letter.tensor.dtype(), expected.dtype);
  return {letter.ticket, OwnedHandle(new Handle(std::move(letter.tensor), *view_->cpu().device))};
}

}  // namespace millrace::remote
