// One Producer's stream in one lane, and its credit: the room that it may fill without asking.
//
// It takes all the room that is free, or half if there are other Producers. Anything else that
// takes room, such as a requeue, voids all credit by raising one number. A Producer that needs room
// which others hold as credit does the same, and does not wait for them; so each may overshoot a
// limit by the batch that it is writing. While a dropping channel is full, what that channel keeps
// is copied to a stream of its own, since a cursor has no gaps.
#pragma once

#include <memory>
#include <vector>

#include "publish/lane.h"

namespace innsq::internal {

// Under its Writer's lock, or with the topic frozen. Lock-free while every queue has room.
class LaneStream {
 public:
  explicit LaneStream(std::shared_ptr<Lane> lane);
  LaneStream(const LaneStream&) = delete;
  LaneStream& operator=(const LaneStream&) = delete;
  ~LaneStream();

  [[nodiscard]] const Lane& lane() const { return *lane_; }
  [[nodiscard]] std::string_view name() const { return name_; }

  [[nodiscard]] bool has_credit(Load load) const {
    return load.within(credit_) && epoch_ == topic_.credit_epoch();
  }
  [[nodiscard, gnu::noinline]] Outcome renew_credit(Publication& publication);

  // It must have the credit.
  [[gnu::always_inline]] void write(const Parcel& parcel) {
    const Batch& batch = parcel.batch;
    credit_ = {credit_.count - parcel.load.count, credit_.bytes - parcel.load.bytes};
    if (stream_.has_cursors()) [[likely]] {
      for (std::size_t i = 0; i < batch.size(); ++i) stream_.write({batch[i]});
      stream_.publish();
    }
    if (has_copies_) [[unlikely]] {
      write_copies(Batch(batch));  // A copy, so that the original may stay in registers.
    }
    if (!batch.extras.empty()) topic_.expiry_timer.arm(expiry_of(batch.extras));
    if (const Flag::Look seen = wanted_.look()) [[unlikely]] {
      wake(seen);
    }
  }

  // For a Producer that goes: its cursors leave their lines once drained, unless another resumes.
  void rest();
  [[nodiscard]] bool is_drained() const;
  void end_cut_links();  // At the end of a freeze.

 private:
  // The way to one queue: a cursor in the stream; or, while the queue drops, copies of what it
  // keeps. One that keeps a message in a thousand would otherwise pin a segment for each.
  struct Link {
    std::shared_ptr<Queue> queue;
    std::uint64_t cuts;
    Ref<Cursor> cursor{};
    std::unique_ptr<PrivateStream> copies{};
    Ref<Cursors> line{};  // As last seen, which spares the clients' cache line.
  };

  // What a queue holds, and what other Producers may add to it unasked.
  struct Fill {
    Load held;
    Load promised;
    bool is_shared = false;
  };

  void link_targets();
  [[nodiscard]] Fill measure(Link& link, std::uint64_t epoch) const;
  void connect(Link& link, bool by_copies);
  void disconnect(Link& link);
  [[gnu::noinline]] void write_copies(const Batch& batch);
  [[gnu::noinline]] void wake(Flag::Look seen);

  Load credit_;
  std::uint64_t epoch_ = 0;
  bool has_copies_ = false;
  const std::string_view name_;
  TopicContext& topic_;
  Flag& wanted_;
  Stream stream_;
  const std::shared_ptr<Lane> lane_;
  std::vector<Link> links_;  // To the lane's targets, or some of them.
};

}  // namespace innsq::internal
