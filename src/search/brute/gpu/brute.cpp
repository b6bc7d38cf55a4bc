// Brute force on a GPU: every query scans every strip of its member.

#include "search/brute/brute.h"

#include "search/brute/gpu/strip_scan.h"

namespace voxnear::detail::search {
namespace {

class Brute final : public Searcher {
 public:
  Brute(Context& context, const Cloud& cloud) : strips_(pack_strips(context, cloud.points)) {
    context.writes(strips_);
  }

 private:
  void run(Context& context, const Search& search, const Pass& pass) const override {
    context.reads(strips_);
    scan_strips(context, strips_, search, pass, {0, search.queries.rows(), search.scratch_bytes});
  }

  AnyArray strips_;
};

SearcherPointer build_brute(Context& context, const Cloud& cloud) {
  return std::make_shared<Brute>(context, cloud);
}

const Implements registration(build_brute_op, build_brute);

}  // namespace
}  // namespace voxnear::detail::search
