#pragma once

// A visitor is an algorithm's own code, which a walk runs for each point within a query's radius.
// Nothing is listed, so memory does not grow with the pairs. search/kernels/visit.h starts one.
//
// It is a small struct that is copied to the device, with a `State` for each query:
//
//   State start(int position, std::uint32_t row)   for each query, finite or not; it must not write
//   void visit(State&, int position)               for each neighbour, in no set order
//
// Both positions are places in the method's own order (`Walk::order`). A point that is the query
// itself is visited too. A visitor that needs only the number of neighbours has this instead of
// `visit`, and may then be given a whole subtree of the BVH at once:
//
//   void tally(State&, int neighbours)
//
// These are optional:
//
//   bool done(const State&)             stops the query's walk
//   bool wants(State&, Span positions)  false lets the walk skip those points, though it need not
//   void finish(const State&)           for each query, last
//   const void* output(std::uint32_t row)   where `finish` will write, for the CPU to prefetch

#include <cstdint>
#include <memory>

#include "backend/executor.h"
#include "search/common/geometry.h"

namespace voxnear::detail::search {

template <class V>
inline constexpr bool kTallies = requires { &V::tally; };
template <class V>
inline constexpr bool kStops = requires { &V::done; };
template <class V>
inline constexpr bool kPrunes = requires { &V::wants; };
template <class V>
inline constexpr bool kFinishes = requires { &V::finish; };
template <class V>
inline constexpr bool kNamesOutput = requires { &V::output; };

/// A visitor at work on one query, with its optional members filled in.
template <class V>
class Visit {
 public:
  VOXNEAR_DEVICE explicit Visit(const V& visitor) : visitor_(visitor) {}

  VOXNEAR_DEVICE void start(int position, std::uint32_t row) {
    state_ = visitor_.start(position, row);
  }

  [[nodiscard]] VOXNEAR_DEVICE bool done() const {
    if constexpr (kStops<V>) return visitor_.done(state_);
    return false;
  }

  VOXNEAR_DEVICE bool wants([[maybe_unused]] Span positions) {
    if constexpr (kPrunes<V>) return visitor_.wants(state_, positions);
    return true;
  }

  VOXNEAR_DEVICE void take([[maybe_unused]] int position) {
    if constexpr (kTallies<V>) {
      visitor_.tally(state_, 1);
    } else {
      visitor_.visit(state_, position);
    }
  }

  /// Takes position `first + i` for each bit i of `slots`.
  VOXNEAR_DEVICE void take([[maybe_unused]] int first, std::uint32_t slots) {
    if constexpr (kTallies<V>) {
      visitor_.tally(state_, popcount(slots));
    } else {
      for (; slots != 0 && !done(); slots &= slots - 1) take(first + lowest_bit(slots));
    }
  }

  /// Only for a visitor that tallies.
  VOXNEAR_DEVICE void tally([[maybe_unused]] int neighbours) {
    if constexpr (kTallies<V>) visitor_.tally(state_, neighbours);
  }

  VOXNEAR_DEVICE void finish() const {
    if constexpr (kFinishes<V>) visitor_.finish(state_);
  }

 private:
  const V& visitor_;
  typename V::State state_ = {};
};

/// A `Visit` behind virtual calls. The CPU's walks are compiled once for each instruction set, and
/// this spares compiling them again for each visitor. Calls return whether the walk should go on.
class AnyVisitor {
 public:
  struct Traits {
    bool tallies;
    bool stops;
    bool prunes;
  };

  virtual ~AnyVisitor() = default;

  [[nodiscard]] virtual Traits traits() const = 0;
  /// Another with a state of its own.
  [[nodiscard]] virtual std::unique_ptr<AnyVisitor> clone() const = 0;
  /// `coming` is the row of a query that will start soon.
  virtual bool start(int position, std::uint32_t row, std::uint32_t coming) = 0;
  virtual bool wants(Span positions) = 0;
  virtual bool take(int first, std::uint32_t slots) = 0;
  virtual bool tally(int neighbours) = 0;
  virtual void finish() = 0;
};

/// Each thread writes its own all the time, so no two share a cache line.
template <class V>
class alignas(64) ErasedVisitor final : public AnyVisitor {
 public:
  explicit ErasedVisitor(const V& visitor) : visitor_(visitor) {}

  [[nodiscard]] Traits traits() const override { return {kTallies<V>, kStops<V>, kPrunes<V>}; }

  [[nodiscard]] std::unique_ptr<AnyVisitor> clone() const override {
    return std::make_unique<ErasedVisitor>(visitor_);
  }

  bool start(int position, std::uint32_t row, [[maybe_unused]] std::uint32_t coming) override {
    if constexpr (kNamesOutput<V>) __builtin_prefetch(visitor_.output(coming), 1);
    visit_.start(position, row);
    return !visit_.done();
  }

  bool wants(Span positions) override { return visit_.wants(positions); }

  bool take(int first, std::uint32_t slots) override {
    visit_.take(first, slots);
    return !visit_.done();
  }

  bool tally(int neighbours) override {
    visit_.tally(neighbours);
    return !visit_.done();
  }

  void finish() override { visit_.finish(); }

 private:
  V visitor_;
  Visit<V> visit_{visitor_};
};

}  // namespace voxnear::detail::search
