// Publishing and handling your own type: through a codec that you supply, or as the object itself.
//
//   struct OrderCodec {
//     std::string encode(const Order&) const;      // Or absl::StatusOr<std::string>.
//     Order decode(std::string_view body) const;   // Or absl::StatusOr<Order>.
//   };
//   innsq::TypedProducer<Order, OrderCodec> orders(*broker.producer("orders"));
//   auto consumer =
//       broker.consume("orders", "billing", innsq::typed_handler<Order>(OrderCodec(), charge));
//
// A codec may fail by an error or an exception, and may be called from several threads at once.
// A value may encode to "", as a protobuf of all defaults does: it arrives with an empty body.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "innsq/consumer.h"
#include "innsq/producer.h"

namespace innsq {

template <class Codec, class T>
concept Encoder = requires(const Codec& codec, const T& value) {
  { codec.encode(value) } -> std::convertible_to<absl::StatusOr<std::string>>;
};

template <class Codec, class T>
concept Decoder = requires(const Codec& codec, std::string_view body) {
  { codec.decode(body) } -> std::convertible_to<absl::StatusOr<T>>;
};

// For a type that is only published with publish_shared, on a broker without a backend.
struct NoCodec {};

namespace internal {

// What a publisher lends.
struct Lent {
  std::shared_ptr<const void> owner;  // Points at the object, if there is one.
  std::string_view body;              // Null for an object that has no encoding.
  std::size_t size = 0;               // What counts toward the limits.
  const void* type = nullptr;         // The object's type_tag.
};

// Its address names the type, and needs no RTTI. Not const, or a linker may merge two.
template <class T>
inline char type_tag = 0;

absl::StatusOr<MessageId> publish_lent(Producer& producer, Lent lent,
                                       const PublishOptions& options);
[[nodiscard]] bool has_backend(const Producer& producer);
[[nodiscard]] const Lent* object_in(const Message& message);  // Null if it holds none.
[[nodiscard]] absl::Status no_such_object(const Message& message);

// An empty body that a publish accepts. It is known by its address, so any other stays refused.
[[nodiscard]] std::string_view encoded_nothing();

[[nodiscard]] inline std::string_view as_body(const std::string& encoded) {
  return encoded.empty() ? encoded_nothing() : encoded;
}

// The codec's result; its error gets `failure` in front.
template <class T, class Call>
absl::StatusOr<T> call_codec(const char* failure, const Call& call) {
  try {
    absl::StatusOr<T> result = call();
    if (result.ok()) return result;
    return absl::Status(result.status().code(), failure + std::string(result.status().message()));
  } catch (const std::exception& exception) {
    return absl::InvalidArgumentError(failure + std::string(exception.what()));
  } catch (...) {
    return absl::InvalidArgumentError(failure + std::string("the codec threw"));
  }
}

template <class Function, class Value>
concept Takes = std::invocable<Function&, Value, Message&> || std::invocable<Function&, Value>;

template <class Function, class Value>
absl::Status call_handler(Function& handler, Value&& value, Message& message) {
  if constexpr (std::invocable<Function&, Value, Message&>) {
    return std::invoke(handler, std::forward<Value>(value), message);
  } else {
    return std::invoke(handler, std::forward<Value>(value));
  }
}

}  // namespace internal

// A Producer of values. A value that does not encode is refused with the codec's error.
// Its calls block as the Producer's do.
template <class T, class Codec = NoCodec>
  requires Encoder<Codec, T> || std::same_as<Codec, NoCodec>
class TypedProducer {
 public:
  TypedProducer() = default;
  explicit TypedProducer(Producer producer, Codec codec = Codec())
      : producer_(std::move(producer)), codec_(std::move(codec)) {}

  absl::StatusOr<MessageId> publish(const T& value,
                                    const PublishOptions& options = internal::no_options()) {
    const absl::StatusOr<std::string> body = encode(value);
    if (!body.ok()) return body.status();
    return producer_.publish(internal::as_body(*body), options);
  }

  // A typed_handler gets this very object for as long as the message has not been read back from a
  // backend; at `written` and `synced` it always is. With a backend, the value is encoded at once
  // and that size counts toward the limits. Without one, nothing is encoded, the message's body()
  // is empty, and `size` counts. The object is released as Producer::publish_shared says.
  absl::StatusOr<MessageId> publish_shared(std::shared_ptr<const T> value,
                                           const PublishOptions& options = internal::no_options(),
                                           std::size_t size = sizeof(T)) {
    if (value == nullptr) return absl::InvalidArgumentError("the value is null; pass an object");
    const void* const type = &internal::type_tag<std::remove_cv_t<T>>;
    if (!internal::has_backend(producer_)) {
      return internal::publish_lent(producer_, {std::move(value), {}, size, type}, options);
    }
    if constexpr (Encoder<Codec, T>) {
      absl::StatusOr<std::string> body = encode(*value);
      if (!body.ok()) return body.status();
      const auto both = std::make_shared<std::pair<std::shared_ptr<const T>, std::string>>(
          std::move(value), *std::move(body));
      return internal::publish_lent(producer_,
                                    {std::shared_ptr<const void>(both, both->first.get()),
                                     internal::as_body(both->second), both->second.size(), type},
                                    options);
    } else {
      return absl::FailedPreconditionError(
          "the broker has a backend, which stores only bytes; give the TypedProducer a codec");
    }
  }

  // All or none.
  absl::Status publish_batch(std::span<const T> values,
                             const PublishOptions& options = internal::no_options()) {
    std::vector<std::string> bodies;
    bodies.reserve(values.size());
    for (const T& value : values) {
      absl::StatusOr<std::string> body = encode(value);
      if (!body.ok()) return body.status();
      bodies.push_back(*std::move(body));
    }
    std::vector<std::string_view> views;
    views.reserve(bodies.size());
    for (const std::string& body : bodies) views.push_back(internal::as_body(body));
    return producer_.publish_batch(views, options);
  }

  // For what is not wrapped here, such as publish_async and flush.
  [[nodiscard]] Producer& producer() { return producer_; }

 private:
  [[nodiscard]] absl::StatusOr<std::string> encode(const T& value) const {
    return internal::call_codec<std::string>("the value does not encode: ",
                                             [&] { return codec_.encode(value); });
  }

  Producer producer_;
  Codec codec_{};
};

// The T that was published with publish_shared. Null if the message holds none, or another type.
template <class T>
[[nodiscard]] std::shared_ptr<const T> shared_object(const Message& message) {
  const internal::Lent* const lent = internal::object_in(message);
  if (lent == nullptr || lent->type != &internal::type_tag<std::remove_cv_t<T>>) return nullptr;
  return std::static_pointer_cast<const T>(lent->owner);
}

// A Handler that calls `handler(value, message)` or `handler(value)`: with the shared object if the
// message holds a T, and else with its decoded body. A message that gives no T is a handler error:
// set max_attempts, or it is retried for ever.
template <class T, Decoder<T> Codec, internal::Takes<T> Function>
[[nodiscard]] Handler typed_handler(Codec codec, Function handler) {
  return [codec = std::move(codec),
          handler = std::move(handler)](Message& message) mutable -> absl::Status {
    if constexpr (internal::Takes<Function, const T&>) {
      if (const auto object = shared_object<T>(message)) {
        return internal::call_handler(handler, *object, message);
      }
    }
    const std::string_view body = message.body();
    if (body.data() == nullptr) return internal::no_such_object(message);
    absl::StatusOr<T> value = internal::call_codec<T>(
        "the body does not decode: ", [&] { return std::as_const(codec).decode(body); });
    if (!value.ok()) return value.status();
    return internal::call_handler(handler, *std::move(value), message);
  };
}

// The same for shared objects alone.
template <class T, internal::Takes<const T&> Function>
[[nodiscard]] Handler typed_handler(Function handler) {
  return [handler = std::move(handler)](Message& message) mutable {
    const auto object = shared_object<T>(message);
    return object != nullptr ? internal::call_handler(handler, *object, message)
                             : internal::no_such_object(message);
  };
}

}  // namespace innsq
