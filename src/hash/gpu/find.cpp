// Lookups on GPUs: a thread for each key.

#include "hash/kernels/probing.h"

namespace voxnear::detail::hash {
namespace {

template <class Keys>
void find_rows(Executor& executor, const IndexRef& index, const Keys& keys, const FindOutput& out) {
  const auto table = typed_index<typename Keys::Key>(index);
  for_each_probe(executor, "find", index, keys, [=] VOXNEAR_DEVICE(const Probe& probe) -> bool {
    const auto match = table.search(keys[probe.row], keys.dim(), probe.digest, probe.at);
    if (match.settled) out.put(probe.row, match.slot, match.position);
    return match.settled;
  });
}

void find(Context& context, const IndexRef& index, const AnyView& keys, const FindOutput& out) {
  Executor executor(context);
  visit_keys(keys, [&](const auto& rows) { find_rows(executor, index, rows, out); });
}

const Implements registration(find_op, find);

}  // namespace
}  // namespace voxnear::detail::hash
