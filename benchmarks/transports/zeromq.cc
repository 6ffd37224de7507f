// ZeroMQ over inproc: PUSH and PULL for one channel, and a publisher that waits in place of
// dropping for several.
#include <zmq.h>

#include <algorithm>

#include "transports/transport.h"

namespace innsq::bench {
namespace {

using Socket = std::shared_ptr<void>;

void check(int result) {
  if (result < 0) fail(zmq_strerror(zmq_errno()));
}

class ZeroMq final : public Transport {
 public:
  explicit ZeroMq(const Shape& shape) : shape_(shape) {
    if (fans_out() && shape.clients > 1) fail("ZeroMQ's subscribers cannot compete");
  }

  Receiver receiver(std::size_t /*channel*/) override {
    const Socket socket = open(fans_out() ? ZMQ_SUB : ZMQ_PULL);
    if (fans_out()) check(zmq_setsockopt(socket.get(), ZMQ_SUBSCRIBE, "", 0));
    addresses_.push_back("inproc://" + std::to_string(addresses_.size()));
    check(zmq_bind(socket.get(), addresses_.back().c_str()));
    readers_.push_back(socket);
    return [socket](std::size_t max, bool wait, Tally& tally) {
      zmq_msg_t message;
      zmq_msg_init(&message);
      for (std::size_t i = 0; i < max; ++i) {
        if (zmq_msg_recv(&message, socket.get(), wait && i == 0 ? 0 : ZMQ_DONTWAIT) < 0) break;
        tally.read({static_cast<const char*>(zmq_msg_data(&message)), zmq_msg_size(&message)});
      }
      zmq_msg_close(&message);
    };
  }

  // Each client reads an equal share, so a sender deals its messages out itself.
  Sender sender() override {
    return [sockets = fans_out() ? std::vector{publisher()} : pushers(),
            next = std::size_t{0}](auto bodies) mutable {
      if (++next == sockets.size()) next = 0;
      for (const std::string_view body : bodies) {
        check(zmq_send(sockets[next].get(), body.data(), body.size(), 0));
      }
    };
  }

 private:
  [[nodiscard]] bool fans_out() const { return shape_.channels > 1; }

  [[nodiscard]] Socket open(int type) const {
    Socket socket(zmq_socket(context_.get(), type), zmq_close);
    // A channel has a pipe from each sender to each client, which holds the sum of both ends'
    // marks. Zero would be no limit.
    const std::size_t pipes = shape_.producers * shape_.clients;
    const int mark = std::max(1, static_cast<int>(shape_.depth() / pipes / 2));
    check(zmq_setsockopt(socket.get(), ZMQ_SNDHWM, &mark, sizeof mark));
    check(zmq_setsockopt(socket.get(), ZMQ_RCVHWM, &mark, sizeof mark));
    return socket;
  }

  [[nodiscard]] std::vector<Socket> pushers() const {
    std::vector<Socket> sockets;
    sockets.reserve(addresses_.size());
    for (const std::string& address : addresses_) {
      check(zmq_connect(sockets.emplace_back(open(ZMQ_PUSH)).get(), address.c_str()));
    }
    return sockets;
  }

  [[nodiscard]] Socket publisher() const {
    Socket socket = open(ZMQ_XPUB);
    const int on = 1;
    check(zmq_setsockopt(socket.get(), ZMQ_XPUB_NODROP, &on, sizeof on));
    check(zmq_setsockopt(socket.get(), ZMQ_XPUB_VERBOSE, &on, sizeof on));
    for (std::size_t i = 0; i < readers_.size(); ++i) {
      check(zmq_connect(socket.get(), addresses_[i].c_str()));
      // A subscriber announces itself only once it is used, and gets nothing sent before that.
      zmq_pollitem_t reader{readers_[i].get(), 0, ZMQ_POLLIN, 0};
      check(zmq_poll(&reader, 1, 0));
      char subscription = 0;
      check(zmq_recv(socket.get(), &subscription, 1, 0));
    }
    return socket;
  }

  const Shape shape_;
  const std::shared_ptr<void> context_{zmq_ctx_new(), zmq_ctx_term};
  std::vector<std::string> addresses_;
  std::vector<Socket> readers_;
};

}  // namespace

std::unique_ptr<Transport> make_zeromq(const Shape& shape) {
  return std::make_unique<ZeroMq>(shape);
}

}  // namespace innsq::bench
