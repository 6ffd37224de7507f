#include "publish/lane_stream.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "publish/admission.h"

namespace innsq::internal {
namespace {

Load half_of(Load load) { return {load.count / 2, load.bytes / 2}; }
Load least_of(Load a, Load b) { return {std::min(a.count, b.count), std::min(a.bytes, b.bytes)}; }

}  // namespace

LaneStream::LaneStream(std::shared_ptr<Lane> lane)
    : name_(lane->name()),
      topic_(lane->topic()),
      wanted_(lane->context()->wanted),
      stream_(lane->context()->origin),
      lane_(std::move(lane)) {}

LaneStream::~LaneStream() {
  for (Link& link : links_) disconnect(link);
}

Outcome LaneStream::renew_credit(Publication& publication) {
  const Load load = publication.load;
  std::uint64_t epoch = topic_.credit_epoch();  // These two before any look at a queue.
  const std::uint64_t grants = topic_.grants();
  credit_ = {};
  if (const Outcome outcome = check_not_overrun(*lane_, publication);
      outcome != Outcome::accepted) {
    return outcome;
  }
  if (links_.size() != lane_->targets().size()) link_targets();

  Load spare = kHighestLimit;
  bool recalls = false;
  has_copies_ = false;
  for (Link& link : links_) {
    const QueuePolicy& policy = link.queue->policy();
    const Fill fill = measure(link, epoch);
    const bool has_room = (fill.held + load).within(policy.limit);
    if (!has_room && policy.spills) return Outcome::needs_log;
    if (!has_room && policy.overflow == Overflow::reject)
      return refuse_full(*link.queue, publication);
    connect(link, !has_room || (link.copies && !fill.held.within(half_of(policy.limit))));
    has_copies_ = has_copies_ || link.copies != nullptr;
    const Load taken = fill.held + fill.promised + load;
    recalls = recalls || (has_room && !taken.within(policy.limit));
    const Load left = policy.limit.left_after(taken);
    publication.is_close_behind |=
        policy.overflow == Overflow::reject && !policy.spills && left.count < taken.count / 64;
    spare = least_of(spare, fill.is_shared ? half_of(left) : left);
  }
  // A recall does not wait for the others, so each may still add the batch that it is writing.
  if (recalls) epoch = topic_.void_credit();
  stream_.announce_credit(load + spare, epoch);
  // Of two that ask at once, neither may have seen the other's credit. The later gives its own up.
  if (!topic_.count_grant(grants)) stream_.announce_credit(load + (spare = {}), epoch);
  credit_ = load + spare;
  epoch_ = epoch;
  return Outcome::accepted;
}

void LaneStream::link_targets() {
  absl::flat_hash_set<const Queue*> linked;
  for (const Link& link : links_) linked.insert(link.queue.get());
  links_.reserve(lane_->targets().size());
  for (const std::shared_ptr<Queue>& queue : lane_->targets()) {
    if (!linked.contains(queue.get())) links_.push_back({queue, queue->cuts()});
  }
}

LaneStream::Fill LaneStream::measure(Link& link, std::uint64_t epoch) const {
  Fill fill{link.queue->line(Queue::Kind::retry).load(), {}};
  const Line& fresh = link.queue->line(Queue::Kind::fresh);
  if (!fresh.is_current(link.line)) link.line = fresh.cursors();
  for (const Ref<Cursor>& cursor : link.line ? link.line->all : std::span<Ref<Cursor>>()) {
    const Offset from = cursor->position();
    const Offset end = cursor->end();
    fill.held = fill.held + (end - from);
    if (cursor->owner() == this || !cursor->is_open()) continue;
    fill.is_shared = true;
    const StreamEnd& other = cursor->stream();
    const bool is_current = other.credit_epoch.load() >= epoch;
    if (const Offset credit = other.credit.load(); is_current && end.is_before(credit)) {
      fill.promised = fill.promised + (credit - end);
    }
  }
  fill.held = fill.held + link.queue->parked();  // After the cursors, which they come from.
  if (fill.is_shared) link.line = {};  // Or each of many Producers would keep a list of them all.
  return fill;
}

void LaneStream::connect(Link& link, bool by_copies) {
  if (by_copies ? link.copies != nullptr
                : link.cursor && (link.cursor->is_open() || stream_.reattach(*link.cursor))) {
    return;
  }
  disconnect(link);
  Line& line = link.queue->line(Queue::Kind::fresh);
  if (by_copies) {
    link.copies =
        std::make_unique<PrivateStream>(lane_->context()->origin, Cursor::Kind::published, this);
    link.copies->open(line);
  } else {
    link.cursor = stream_.attach(Cursor::Kind::published, this);
    line.add(link.cursor);
  }
}

void LaneStream::disconnect(Link& link) {
  if (const Ref<Cursor> cursor = std::move(link.cursor); cursor && cursor->is_open())
    stream_.detach(*cursor);
  link.copies.reset();
}

void LaneStream::rest() {
  credit_ = {};
  for (Link& link : links_) {
    if (link.cursor && link.cursor->is_open()) stream_.detach(*link.cursor);
    link.copies.reset();
    link.line = {};
  }
}

bool LaneStream::is_drained() const {
  return std::ranges::all_of(
      links_, [](const Link& link) { return !link.cursor || link.cursor->is_spent(); });
}

void LaneStream::end_cut_links() {
  for (Link& link : links_) {
    link.line = {};
    if (link.cuts == link.queue->cuts()) continue;
    disconnect(link);
    std::exchange(link.queue, nullptr)->wake();  // For what waited behind that cursor.
  }
  std::erase_if(links_, [](const Link& link) { return link.queue == nullptr; });
}

void LaneStream::write_copies(const Batch& batch) {
  for (const Link& link : links_) {
    for (std::size_t i = 0; link.copies != nullptr && i < batch.size(); ++i) {
      const Envelope envelope{batch[i]};
      if (link.queue->turns_away(envelope.load())) {
        link.queue->refuse_arrival(DropCause::overflowed);
      } else {
        link.copies->push(envelope);
      }
    }
    if (link.copies != nullptr) link.queue->drop_oldest_over_limit();
  }
}

void LaneStream::wake(Flag::Look seen) {
  bool is_wanted = false;
  for (const std::shared_ptr<Queue>& queue : lane_->queues())
    is_wanted = queue->wake() || is_wanted;
  if (!is_wanted) wanted_.lower(seen);
}

}  // namespace innsq::internal
