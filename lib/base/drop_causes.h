// The fields of DropCounts by name, for code that sums or reports them all.
#pragma once

#include <array>
#include <cstdint>

#include "innsq/stats.h"

namespace innsq::internal {

struct NamedDropCause {
  const char* name;
  std::uint64_t DropCounts::*field;
};

inline constexpr std::array<NamedDropCause, 6> kDropCauses = {{
    {"overflowed", &DropCounts::overflowed},
    {"expired", &DropCounts::expired},
    {"emptied", &DropCounts::emptied},
    {"sampled", &DropCounts::sampled},
    {"cancelled", &DropCounts::cancelled},
    {"damaged", &DropCounts::damaged},
}};
static_assert(sizeof(DropCounts) == kDropCauses.size() * sizeof(std::uint64_t));

}  // namespace innsq::internal
