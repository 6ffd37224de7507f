// The inside of a Producer: gets each publish through its topic, waiting where it must.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "broker/completions.h"
#include "broker/interception.h"
#include "broker/registry.h"
#include "broker/request.h"
#include "queue/topic.h"

namespace innsq::internal {

// Whether Topic::publish_plain may have it: it is valid, and nobody has to see it on its way.
[[nodiscard]] inline bool may_take_short_path(const Registry& registry, std::string_view body,
                                              const PublishOptions& options) {
  const BrokerContext& broker = registry.context();
  return is_plain(options) && !body.empty() && body.size() <= broker.options.max_msg_size &&
         !intercepts(registry) && broker.observer == nullptr && !registry.is_closed();
}

// All that most other publishes need. A scheduled one goes the slow way.
[[nodiscard]] inline Outcome first_try(Port& port, Publication& publication) {
  return publication.due.has_value() ? Outcome::unprepared : Topic::publish_now(port, publication);
}

// Broker::publish: sends a checked request through the topic's shared port, and awaits its sync.
absl::Status publish_by_name(Registry& registry, std::string_view name, Request& request);

// Thread-safe, in a CallScope.
class Publisher {
 public:
  Publisher(std::shared_ptr<Registry> registry, std::string_view topic);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  [[nodiscard]] Registry& registry() const { return *registry_; }
  [[nodiscard]] const std::string& topic() const { return topic_; }

  [[nodiscard]] Port& port() const { return *port_; }

  // To its topic, which it creates if there is none.
  absl::Status attach();

  // Takes a checked request. When it is accepted, a sync may still be due.
  absl::Status send(Request& request) {
    Publication& publication = request.publication();
    if (observer_ != nullptr) [[unlikely]] {
      return send_observed(request);
    }
    const Outcome outcome = first_try(*port_, publication);
    if (outcome == Outcome::accepted) [[likely]] {
      return absl::OkStatus();
    }
    return request.refused(outcome == Outcome::failed ? publication.error
                                                      : send_slowly(publication, request.wait()));
  }

  absl::Status send_and_sync(Request& request) {
    INNSQ_RETURN_IF_ERROR(send(request));
    return request.await_sync();
  }

  [[nodiscard]] const std::shared_ptr<Completions>& completions();

 private:
  absl::Status send_observed(Request& request);
  absl::Status send_slowly(Publication& publication, Duration wait);

  const std::shared_ptr<Registry> registry_;
  Observer* const observer_;  // Mostly null.
  const std::string topic_;
  const std::shared_ptr<Port> port_ = std::make_shared<Port>();
  std::once_flag completions_made_;
  std::shared_ptr<Completions> completions_;
};

}  // namespace innsq::internal
