#include "search/common/gpu/lists.h"

#include <type_traits>

#include "search/common/route.h"

namespace voxnear::detail::search {
namespace {

/// What a sort takes as a candidate's key. Stable sorts by each in turn order all lists.
enum class Field : std::uint8_t { row, s, list };

/// `places` says where each candidate is in the lists' memory. The first sort fills it in.
template <class T>
void sort_by(Context& context, const Lists<T>& lists, Field field, bool is_first, int bits,
             Array<std::uint32_t>& places) {
  using Key = std::make_unsigned_t<typename Real<T>::Bits>;
  Array<Key> sorted = context.allocate<Key>(places.size());
  Key* keys = sorted.data();
  std::uint32_t* place = places.data();
  const auto width = static_cast<std::uint32_t>(lists.width);
  const auto stride = static_cast<std::uint32_t>(lists.stride);
  Executor executor(context);
  executor.for_each("keys of lists", places.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const auto entry = static_cast<std::uint32_t>(i);
    if (is_first) place[i] = entry / width * stride + entry % width;
    keys[i] = field == Field::row ? lists.rows[place[i]]
              : field == Field::s ? bit_cast<Key>(lists.s[place[i]])
                                  : place[i] / stride;
  });
  executor.sort_pairs(sorted, places, bits);
}

}  // namespace

template <class T>
void write_nearest(Context& context, const Lists<T>& lists, const Pass& pass,
                   const std::uint32_t* order, std::int64_t first) {
  note_route("sort long lists");
  Array<std::uint32_t> places = context.allocate<std::uint32_t>(lists.count * lists.width);
  if (lists.row_bits > 0) sort_by(context, lists, Field::row, true, lists.row_bits, places);
  sort_by(context, lists, Field::s, lists.row_bits == 0, 8 * sizeof(T) - 1, places);
  if (lists.count > 1) sort_by(context, lists, Field::list, false, bits_for(lists.count), places);

  const std::uint32_t* place = places.data();
  Executor(context).for_each(
      "write lists", lists.count * pass.k, [=] VOXNEAR_DEVICE(std::int64_t i) {
        const std::int64_t list = i / pass.k;
        const std::int64_t rank = i - list * pass.k;
        const std::int64_t q = order != nullptr ? order[first + list] : first + list;
        const std::uint32_t* ranked = place + list * lists.width;
        const auto row_at = [&](std::int64_t r) {
          return r < minimum(lists.width, pass.k) ? lists.rows[ranked[r]] : kNoRow;
        };
        const std::uint32_t row = row_at(rank);
        put_neighbor(pass.output, q * pass.k + rank, row,
                     row != kNoRow ? lists.s[ranked[rank]] : Real<T>::kInfinity);
        if (pass.counts == nullptr) return;
        if (row != kNoRow && row_at(rank + 1) == kNoRow) pass.counts[q] = rank + 1;
        if (row == kNoRow && rank == 0) pass.counts[q] = 0;
      });
}

template void write_nearest(Context&, const Lists<float>&, const Pass&, const std::uint32_t*,
                            std::int64_t);
template void write_nearest(Context&, const Lists<double>&, const Pass&, const std::uint32_t*,
                            std::int64_t);

}  // namespace voxnear::detail::search
