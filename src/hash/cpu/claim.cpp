// The CPU's claims: entry by entry, with many keys in flight.

#include "hash/kernels/claiming.h"

namespace voxnear::detail::hash {
namespace {

void claim(Context& context, const IndexRef& index, const AnyView& keys, const Claims& claims) {
  Executor executor(context);
  visit_keys(keys, [&]<class Keys>(const Keys& rows) {
    const Claimer<Keys> claimer{index, rows, claims};
    for_each_probe(executor, "claim", index, rows, [claimer](const Probe& probe) {
      if (!claimer.claims.fresh[probe.row]) return true;
      for (std::uint32_t step = 0; step < kBucketEntries; ++step) {
        const std::uint32_t at = round_bucket(probe.at, step);
        const std::uint64_t seen = atomic_load(&claimer.index.entries[at].head);
        if (claimer.settles_at(probe, at, seen)) return true;
      }
      return false;
    });
  });
}

const Implements registration(claim_op, claim);

}  // namespace
}  // namespace voxnear::detail::hash
