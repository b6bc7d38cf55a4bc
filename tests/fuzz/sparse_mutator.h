#pragma once

// The smallest NanoVDB grid with a voxel has 305 KB, nearly all zeros, and a shifted byte ruins all
// that follows. So most mutations keep the size, and land near a byte that is not zero.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>

// NOLINTBEGIN(readability-identifier-naming, misc-definitions-in-headers)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  constexpr std::size_t kWindow = 32;
  constexpr int kTries = 2000;
  std::minstd_rand random(seed);
  if (size < kWindow || random() % 16 == 0) return LLVMFuzzerMutate(data, size, most);
  std::uint8_t* window = data;
  for (int i = 0; i < kTries; ++i) {
    window = data + random() % (size / kWindow) * kWindow;
    if (std::any_of(window, window + kWindow, [](std::uint8_t byte) { return byte != 0; })) break;
  }
  LLVMFuzzerMutate(window, kWindow, kWindow);
  return size;
}
// NOLINTEND(readability-identifier-naming, misc-definitions-in-headers)
