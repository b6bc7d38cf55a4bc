#include "hash/ops.h"

namespace voxnear::detail::hash {

constinit decltype(find_op) find_op;
constinit decltype(claim_op) claim_op;
constinit decltype(withdraw_op) withdraw_op;
constinit decltype(commit_op) commit_op;
constinit decltype(elect_op) elect_op;
constinit decltype(rehash_op) rehash_op;
constinit decltype(rank_op) rank_op;
constinit decltype(tally_op) tally_op;
constinit decltype(lowest_slots_op) lowest_slots_op;
constinit decltype(take_range_op) take_range_op;
constinit decltype(convert_op) convert_op;
constinit decltype(miss_misfits_op) miss_misfits_op;

}  // namespace voxnear::detail::hash
