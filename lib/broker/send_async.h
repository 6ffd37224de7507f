// What publish_async and a PendingPublish share.
#pragma once

#include <absl/functional/function_ref.h>

#include "broker/publisher.h"

namespace innsq::internal {

// Takes a message past the interceptors and the checks to `send`. If it is accepted, `done` moves
// to `completions`, which the caller then dispatches. `publisher` may be null.
absl::Status send_async(Publisher* publisher, std::string_view body, const PublishOptions& options,
                        Completions& completions, Completions::Done& done,
                        absl::FunctionRef<absl::Status(Publication&)> send);

}  // namespace innsq::internal
