// Looks voxels and keys up from a SYCL kernel of your own, on an out-of-order queue of your own.

#include <voxnear/sycl.h>

#include "own_kernel.h"

int main() try {
  sycl::queue queue;
  const voxnear::Stream stream = voxnear::make_stream(queue);
  const bool right = look_up_in_own_kernel(stream, [&](LookUp body, int count) {
    // The queue may reorder, so the kernel waits for voxnear's work, and voxnear for the kernel.
    const sycl::event done = queue.parallel_for(sycl::range<1>(count), voxnear::last_event(stream),
                                                [=](sycl::id<1> x) { body(static_cast<int>(x)); });
    voxnear::depend_on(stream, {done});
  });
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
