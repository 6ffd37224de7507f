// A message in memory: fixed fields, then the body, then the extras. It never changes.
// In place of a shared body it has that one's address.
#pragma once

#include <bit>
#include <cstdint>
#include <new>
#include <string_view>

#include "message/extras.h"
#include "message/load.h"
#include "message/message_view.h"
#include "message/shared_body.h"
#include "message/ticket.h"

namespace innsq::internal {

// What a frame holds, wherever its bytes lie. A *stub* stands for a message whose body and extras
// are only in the journal.
struct Envelope {
  MessageView message{};
  Ticket ticket = kNoTicket;
  Time stub_expiry = kNeverExpires;

  [[nodiscard]] std::size_t counted_body_size() const {
    return message.shared != nullptr ? message.shared->size : message.body.size();
  }
  [[nodiscard]] Load load() const { return {1, counted_body_size() + message.extras.size()}; }
  [[nodiscard]] bool is_stub() const { return load().bytes == 0 && is_journaled(ticket); }
  [[nodiscard]] Time expiry() const { return is_stub() ? stub_expiry : expiry_of(message.extras); }
  [[nodiscard]] Envelope to_stub() const {
    return {{message.id, message.timestamp, {}, {}, message.attempts}, ticket, expiry()};
  }
};

class Frame {
 public:
  // What frames take beside their Load's bytes. With 8 bytes to spare for each, a frame's aligned
  // address follows from the Load before it, and a stub has room for its expiry.
  static constexpr std::size_t kOverhead = 40;
  [[nodiscard]] static std::size_t footprint(Load load) {
    return load.count * kOverhead + load.bytes;
  }
  [[nodiscard]] static std::size_t align(std::size_t footprint) {
    return footprint & ~std::size_t{7};
  }

  // With a copy of its body.
  [[gnu::always_inline]] static void write(char* at, const Envelope& envelope) {
    new (at) Frame(envelope, false);
    at += sizeof(Frame);
    if (envelope.is_stub())
      write_at<std::int64_t>(at, envelope.stub_expiry.time_since_epoch().count());
    write_at(write_at(at, envelope.message.body), envelope.message.extras);
  }

  // It takes less than its footprint, so no frame can follow it. It holds no reference itself.
  static void write_shared(char* at, const Envelope& envelope) {
    new (at) Frame(envelope, true);
    at = write_at(at + sizeof(Frame), std::bit_cast<std::uintptr_t>(envelope.message.shared));
    write_at(at, envelope.message.extras);
  }

  [[nodiscard]] MessageId id() const { return id_; }
  [[nodiscard]] Time timestamp() const { return timestamp_; }
  [[nodiscard]] const SharedBody* shared() const {
    if (!is_shared_) [[likely]] {
      return nullptr;
    }
    return std::bit_cast<const SharedBody*>(
        WireReader({bytes(), kAddressSize}).get<std::uintptr_t>());
  }
  [[nodiscard]] std::string_view body() const {
    return is_shared_ ? shared()->body : std::string_view(bytes(), body_size_);
  }
  [[nodiscard]] std::string_view extras() const {
    return {bytes() + (is_shared_ ? kAddressSize : body_size_), extras_size_};
  }
  [[nodiscard]] std::uint32_t attempts() const { return attempts_; }  // Deliveries so far.
  [[nodiscard]] std::uint32_t next_attempt() const {
    return attempts_ + (attempts_ != UINT32_MAX ? 1 : 0);
  }
  [[nodiscard]] Ticket ticket() const { return ticket_; }
  [[nodiscard]] Load load() const { return {1, std::uint64_t{body_size_} + extras_size_}; }
  [[nodiscard]] bool is_stub() const { return load().bytes == 0 && is_journaled(ticket_); }
  [[nodiscard]] Time expiry() const {
    return expiry_of(is_stub() ? std::string_view(bytes(), sizeof(Time)) : extras());
  }
  [[nodiscard]] Envelope envelope() const {
    return {{id_, timestamp_, body(), extras(), attempts_, shared()}, ticket_, expiry()};
  }

 private:
  static constexpr std::size_t kAddressSize = sizeof(std::uintptr_t);

  Frame(const Envelope& envelope, bool is_shared)
      : id_(envelope.message.id),
        timestamp_(envelope.message.timestamp),
        body_size_(static_cast<std::uint32_t>(envelope.counted_body_size())),
        extras_size_(static_cast<std::uint32_t>(envelope.message.extras.size())),
        is_shared_(is_shared),
        attempts_(envelope.message.attempts),
        ticket_(envelope.ticket) {}

  [[nodiscard]] const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }

  const MessageId id_;
  const Time timestamp_;
  const std::uint32_t body_size_;
  const std::uint32_t extras_size_ : 31;
  const bool is_shared_ : 1;
  const std::uint32_t attempts_;
  const Ticket ticket_;
};
static_assert(sizeof(Frame) + sizeof(Time) == Frame::kOverhead && alignof(Frame) == 8);

}  // namespace innsq::internal
