#include "store/ticket_table.h"

#include <algorithm>
#include <utility>

namespace innsq::internal {

TicketTable::Page* TicketTable::find(Ticket ticket) const {
  const auto found = pages_.find(ticket / kPageSize);
  return found != pages_.end() ? found->second.get() : nullptr;
}

Ticket TicketTable::take() {
  Ticket ticket = 0;
  if (partly_used_.empty()) {
    while (pages_.contains(first_absent_)) ++first_absent_;
    ticket = first_absent_ * kPageSize;
  } else {
    const std::uint32_t index = *partly_used_.begin();
    const auto& sizes = pages_[index]->sizes;
    ticket =
        index * kPageSize + static_cast<Ticket>(std::ranges::find(sizes, kFree) - sizes.begin());
  }
  place(ticket, kNowhere, 0);
  return ticket;
}

void TicketTable::place(Ticket ticket, Position position, std::uint32_t size) {
  const std::uint32_t index = ticket / kPageSize;
  std::unique_ptr<Page>& held = pages_[index];
  if (held == nullptr) {
    held = std::make_unique<Page>();
    partly_used_.insert(index);
  }
  Page& page = *held;
  std::uint32_t& placed = page.sizes.at(ticket % kPageSize);
  if (placed != kFree) {
    placed_bytes_ -= placed;
  } else if (++page.used == kPageSize) {
    partly_used_.erase(index);
  }
  placed = size;
  placed_bytes_ += size;
  page.positions.at(ticket % kPageSize) = position;
}

void TicketTable::free(Ticket ticket) {
  Page* const page = find(ticket);
  if (page == nullptr || page->sizes.at(ticket % kPageSize) == kFree) return;
  placed_bytes_ -= std::exchange(page->sizes.at(ticket % kPageSize), kFree);
  page->positions.at(ticket % kPageSize) = kNowhere;

  const std::uint32_t index = ticket / kPageSize;
  if (page->used-- == kPageSize) partly_used_.insert(index);
  // The last open page stays, or one entry that comes and goes would allocate it each time.
  if (page->used == 0 && partly_used_.size() > 1) {
    partly_used_.erase(index);
    pages_.erase(index);
    first_absent_ = std::min(first_absent_, index);
  }
}

bool TicketTable::is_taken(Ticket ticket) const {
  const Page* const page = find(ticket);
  return page != nullptr && page->sizes.at(ticket % kPageSize) != kFree;
}

Position TicketTable::position(Ticket ticket) const {
  const Page* const page = find(ticket);
  return page != nullptr ? page->positions.at(ticket % kPageSize) : kNowhere;
}

}  // namespace innsq::internal
