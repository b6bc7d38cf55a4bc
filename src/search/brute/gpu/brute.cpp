// Brute force on a GPU: every query scans every strip of its member.

#include "search/brute/brute.h"

#include "search/brute/gpu/strip_scan.h"

namespace voxnear::detail::exhaustive {
namespace {

class Brute final : public ExhaustiveSearcher {
 public:
  Brute(Context& context, const Cloud& cloud)
      : cloud_(cloud), strips_(pack_strips(context, cloud.points)) {
    context.writes(strips_);
  }

 private:
  void run(Context& context, const Pass& pass) const override {
    context.reads(strips_);
    scan_strips(context, cloud_, strips_, pass,
                {0, pass.queries.points.rows(), pass.queries.scratch_bytes});
  }

  const Cloud& cloud_;
  AnyArray strips_;
};

SearcherPointer build_brute(Context& context, const Cloud& cloud) {
  return std::make_shared<Brute>(context, cloud);
}

const Implements registration(build_brute_op, build_brute);

}  // namespace
}  // namespace voxnear::detail::exhaustive
