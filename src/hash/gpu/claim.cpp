// Claims on GPUs: four lanes for each key read its bucket together, and then try the entries that
// are empty or may be its own. docs/hash-map.md compares this with a thread for each key.

#include "hash/kernels/claiming.h"

namespace voxnear::detail::hash {
namespace {

constexpr int kKeysPerGroup = Group::kLanes / kBucketEntries;

template <class Keys>
void claim_rows(Executor& executor, const Claimer<Keys>& claimer) {
  executor.for_each_group(
      "claim", (claimer.keys.rows + kKeysPerGroup - 1) / kKeysPerGroup,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const IndexRef& index = claimer.index;
        const Keys& keys = claimer.keys;
        const std::int64_t row = i * kKeysPerGroup + group.lane() / kBucketEntries;
        const int step = group.lane() % kBucketEntries;
        const auto votes = [&](bool vote) {
          return group.ballot(vote) >> (group.lane() - step) & ((1U << kBucketEntries) - 1);
        };
        bool open = row < keys.rows && claimer.claims.fresh[row];
        Probe probe = start_probe(keys, minimum(row, keys.rows - 1), index.count);
        for (; group.any(open); probe.at = next_bucket(probe.at, index.count)) {
          const std::uint32_t at = round_bucket(probe.at, step);
          const std::uint64_t seen = open ? atomic_load(&index.entries[at].head) : 0;
          std::uint32_t left =
              votes(open && (seen == kEmptyWord || seen >> 32 == probe.digest.tag));
          while (group.any(left != 0)) {
            const bool my_turn = left != 0 && step == lowest_bit(left);
            if (votes(my_turn && claimer.settles_at(probe, at, seen)) != 0) open = false;
            left = open ? left & (left - 1) : 0;
          }
        }
      });
}

void claim(Context& context, const IndexRef& index, const AnyView& keys, const Claims& claims) {
  Executor executor(context);
  visit_keys(keys, [&]<class Keys>(const Keys& rows) {
    claim_rows(executor, Claimer<Keys>{index, rows, claims});
  });
}

const Implements registration(claim_op, claim);

}  // namespace
}  // namespace voxnear::detail::hash
