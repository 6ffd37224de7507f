#include "queue/lane_queue.h"

#include "queue/channel.h"

namespace innsq::internal {

LaneQueue::LaneQueue(Channel& channel, TopicContext& topic, const QueuePolicy& policy,
                     LaneIndex index, std::shared_ptr<const Origin> origin, MessageLog* log)
    : channel_(channel),
      topic_(topic),
      policy_(policy),
      origin_(std::move(origin)),
      log_(log),
      account_(policy.journal != nullptr ? std::make_shared<JournalAccount>(topic.room) : nullptr),
      index_(index) {}

std::uint64_t LaneQueue::bytes_behind() const {
  const std::uint64_t end = log_->end_bytes();
  return end - std::min(end, passed_bytes_.get());
}

std::uint64_t LaneQueue::depth() const {
  return memory_.load().count + (on_log() ? reader_->cursor.unread() : 0);
}

bool LaneQueue::has_work() {
  for (const Line line : {Line::retry, Line::fresh}) {
    const Envelope* const head = memory_.exact_head(line);
    if (head != nullptr && (head->record != nullptr || !read_failed_)) return true;
  }
  return on_log() && !read_failed_ && !awaits_journal_ && reader_->cursor.unread() > 0;
}

bool LaneQueue::take_slowly(Envelope& out) {
  note_front_moves();
  while (take_any(out)) {
    const Time expiry = out.record->expiry();
    if (expiry == kNeverExpires || expiry > topic_.broker->clock.wall()) return true;
    drop(out.ticket, &DropCounts::expired);
  }
  return false;
}

bool LaneQueue::take_any(Envelope& out) {
  // The two lines take turns, so that neither starves.
  const bool retry_first = std::exchange(retry_goes_next_, false);
  if (retry_first && take_from(Line::retry, out)) return true;
  retry_goes_next_ = memory_.has_retries();
  if (take_from(Line::fresh, out)) return true;
  // All that memory has is older than the log.
  if (on_log() && !memory_.has_fresh() && may_read_log()) {
    if (const MessageView* const message = peek_log()) {
      out = {RecordRef(reader_->writer.write(*message, 1)), message->attempts,
             policy_.journal != nullptr ? kOwed : kNoTicket};
      pop_log();
      return true;
    }
  }
  retry_goes_next_ = false;
  return take_from(Line::retry, out);
}

bool LaneQueue::take_from(Line line, Envelope& out) {
  RecordRef loaded = load_head(line);
  const Envelope* const head = memory_.head(line);
  if (head == nullptr || (head->record == nullptr && loaded == nullptr)) return false;
  out = memory_.pop(line);
  if (loaded != nullptr) out.record = std::move(loaded);
  return true;
}

// The body of the head, if that is in the journal and can be read. Drops damaged heads.
RecordRef LaneQueue::load_head(Line line) {
  RecordRef loaded;
  while (loaded == nullptr && !read_failed_) {
    const Envelope* const head = memory_.head(line);
    if (head == nullptr || head->record != nullptr) break;
    const absl::Status read = policy_.journal->load(head->ticket, [&](const JournalEntry& entry) {
      loaded = lone_record(origin_, entry.message);
    });
    if (absl::IsDataLoss(read)) {
      drop(memory_.pop(line).ticket, &DropCounts::damaged);
    } else if (!read.ok()) {
      note_failed_read();
    }
  }
  return loaded;
}

// Not while the journal is clogged, or requeues would move the whole log into memory.
bool LaneQueue::may_read_log() {
  awaits_journal_ = account_ != nullptr && account_->is_clogged();
  if (awaits_journal_) [[unlikely]] {
    channel_.retry_reads_soon();
  }
  return !awaits_journal_;
}

const MessageView* LaneQueue::peek_log() {
  if (read_failed_) return nullptr;
  std::uint64_t lost = 0;
  const auto message = reader_->cursor.peek(lost);
  if (lost > 0) {
    count_drops(&DropCounts::damaged, lost);
    note_progress();
  }
  if (message.ok()) return *message;
  note_failed_read();
  return nullptr;
}

void LaneQueue::pop_log() {
  reader_->cursor.pop();
  note_progress();
}

void LaneQueue::publish_place() {
  const Mark passed = reader_->cursor.passed();
  passed_sequence_.set(passed.sequence);
  passed_bytes_.set(passed.bytes);
}

void LaneQueue::note_progress() {
  publish_place();
  topic_.mark_dirty();
}

void LaneQueue::note_failed_read() {
  read_failed_ = true;
  channel_.retry_reads_soon();
}

void LaneQueue::add(Line line, Envelope envelope) {
  if (const Record* const record = envelope.record.get()) {
    const bool evict = policy_.journal != nullptr && policy_.spills && !fits(Load::of(record));
    if (evict || envelope.ticket != kNoTicket) {
      envelope.ticket =
          put(envelope.ticket, {.message = record->view(envelope.attempts),
                                .came_due = line == Line::retry && envelope.attempts == 0});
    }
    topic_.expiry_timer.arm(record->expiry());
    if (evict) envelope.record.reset();
  }
  memory_.push(line, std::move(envelope));
}

void LaneQueue::admit(Line line, Envelope envelope) {
  if (policy_.journal == nullptr) envelope.ticket = kNoTicket;
  const Load load = Load::of(envelope.record.get());
  const bool drops_oldest = policy_.overflow == Overflow::drop_oldest && !policy_.spills;
  if ((policy_.overflow == Overflow::drop_newest && !fits(load)) ||
      (drops_oldest && load.bytes > policy_.limit.bytes)) {
    return drop(envelope.ticket, &DropCounts::overflowed);
  }
  add(line, std::move(envelope));
  if (drops_oldest) drop_oldest_over_limit();
}

Ticket LaneQueue::journal(const Record& record, std::uint32_t attempts, Ticket ticket, Time due) {
  return put(ticket, {.due = due, .message = record.view(attempts)});
}

Ticket LaneQueue::put(Ticket ticket, JournalEntry entry) {
  entry.owner = policy_.owner;
  entry.lane = lane();
  topic_.mark_dirty();
  return policy_.journal->put(is_journaled(ticket) ? ticket : kNoTicket, entry, account_);
}

void LaneQueue::adopt(Ticket ticket, const MessageView& message) {
  if (account_ != nullptr) policy_.journal->charge(ticket, account_, stored_size(message));
}

void LaneQueue::count_drops(DropCause cause, std::uint64_t count) {
  counts_.drops.*cause += count;
  topic_.note_drops(channel_.name(), cause, count);
}

void LaneQueue::drop(Ticket ticket, DropCause cause) {
  count_drops(cause);
  if (!is_journaled(ticket)) return;
  policy_.journal->drop(ticket);
  topic_.mark_dirty();
}

void LaneQueue::drop_oldest_over_limit() {
  while (!memory_.load().within(policy_.limit)) {
    const Envelope* const fresh = memory_.exact_head(Line::fresh);
    const Envelope* const retry = memory_.head(Line::retry);
    const bool retry_is_older =
        fresh == nullptr || (retry != nullptr && retry->record->id() < fresh->record->id());
    drop(memory_.pop(retry_is_older ? Line::retry : Line::fresh).ticket, &DropCounts::overflowed);
  }
}

void LaneQueue::drop_oldest_over_quota(std::uint64_t quota) {
  note_front_moves();
  while (bytes_behind() > quota && peek_log() != nullptr) {
    count_drops(&DropCounts::overflowed);
    pop_log();
  }
}

void LaneQueue::drop_all(DropCause cause) {
  memory_.sift([&](const Envelope& envelope) {
    drop(envelope.ticket, cause);
    return true;
  });
  count_drops(cause, std::exchange(counts_.scheduled, 0));
  if (!on_log()) return;
  count_drops(cause, reader_->cursor.unread());
  reader_->cursor.skip_all();
  note_progress();
}

void LaneQueue::expire(Sweep& sweep) {
  memory_.sift([&](const Envelope& envelope) {
    const Time expiry = envelope.record != nullptr ? envelope.record->expiry() : kNeverExpires;
    if (!sweep.expires(expiry)) return false;
    drop(envelope.ticket, &DropCounts::expired);
    return true;
  });
  expire_stored(sweep);
}

// It looks only at the front, since the rest would have to be read.
void LaneQueue::expire_stored(Sweep& sweep) {
  for (const Line line : {Line::retry, Line::fresh}) {
    for (RecordRef head; (head = load_head(line)) != nullptr && sweep.expires(head->expiry());) {
      drop(memory_.pop(line).ticket, &DropCounts::expired);
    }
  }
  if (on_log()) {
    for (const MessageView* head = nullptr;
         (head = peek_log()) != nullptr && sweep.expires(expiry_of(head->extras)); pop_log()) {
      count_drops(&DropCounts::expired);
    }
    if (counts_.clients == 0) reader_->cursor.forget_page();
  }
  const bool hides = memory_.bodiless() > 0 || (on_log() && reader_->cursor.unread() > 0);
  front_ = hides ? Front::watched : Front::unwatched;
}

void LaneQueue::look_at_front_soon() {
  front_ = Front::moved;
  channel_.look_at_fronts_soon();
}

void LaneQueue::look_at_front() {
  if (front_ != Front::moved) return;
  Sweep look{Time::min()};  // Nothing has expired by then, so it only learns when to sweep.
  expire_stored(look);
  topic_.expiry_timer.arm(look.next_expiry);
}

void LaneQueue::journal_all() {
  memory_.sift([&](Envelope& envelope) {
    if (!is_journaled(envelope.ticket)) {
      envelope.ticket = journal(*envelope.record, envelope.attempts, envelope.ticket);
    }
    return true;
  });
}

void LaneQueue::attach(StoredCursor place) {
  attach_as_stored(std::move(place));
  topic_.mark_dirty();
}

void LaneQueue::attach_as_stored(StoredCursor place) {
  reader_ = std::make_unique<Reader>(LogCursor(*log_, std::move(place), LogCursor::Reach::visible),
                                     origin_);
  publish_place();
}

void LaneQueue::detach() {
  if (std::exchange(reader_, nullptr) != nullptr) topic_.mark_dirty();
}

void LaneQueue::skip(const Range& range) {
  reader_->cursor.skip(range);
  note_progress();
}

void LaneQueue::pour(bool drop_past_limit) {
  pour_keeps_before_ = drop_past_limit ? 0 : log_->visible_sequence();
  resume_pour();
}

void LaneQueue::resume_pour() {
  read_failed_ = false;
  pour_what_can_be_read();
  channel_.dispatcher().wake(*this);  // A client may be waiting since a read failed.
}

void LaneQueue::pour_what_can_be_read() {
  for (const MessageView* message = nullptr; (message = peek_log()) != nullptr; pop_log()) {
    Envelope envelope{lone_record(origin_, *message), message->attempts};
    const bool has_room = fits(Load::of(envelope.record.get()));
    const bool kept = reader_->cursor.place().next.sequence < pour_keeps_before_;
    if (!has_room && (!kept || policy_.journal == nullptr)) break;
    if (!has_room && account_->is_clogged()) return topic_.mark_dirty();
    if (policy_.journal != nullptr) {
      envelope.ticket = journal(*envelope.record, envelope.attempts, kOwed);
    }
    topic_.expiry_timer.arm(envelope.record->expiry());
    if (!has_room) envelope.record.reset();
    memory_.push(Line::fresh, std::move(envelope));
  }
  if (read_failed_) return topic_.mark_dirty();
  count_drops(&DropCounts::overflowed, reader_->cursor.unread());
  detach();
}

}  // namespace innsq::internal
