// Random numbers that are the same on every machine, compiler and standard library.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace feedbench::pipeline {

// SplitMix64's finaliser: a bijection in which every bit affects every other.
constexpr uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// SplitMix64.
class Random {
 public:
  explicit constexpr Random(uint64_t seed) : state_(seed) {}

  constexpr uint64_t Next() { return Scramble(state_ += 0x9e3779b97f4a7c15); }

  // In [low, high).
  constexpr double Uniform(double low, double high) {
    return low + (high - low) * (static_cast<double>(Next() >> 11) * 0x1p-53);
  }

  // Close to a standard normal, without the library functions that differ between machines.
  constexpr double Normal() {
    double sum = 0;
    for (int i = 0; i < 12; ++i) sum += Uniform(-0.5, 0.5);
    return sum;
  }

  // In [0, bound).
  constexpr int Below(int bound) { return static_cast<int>(Next() % bound); }

 private:
  uint64_t state_;
};

// A seed that depends on every part and on their order.
constexpr uint64_t DeriveSeed(std::initializer_list<uint64_t> parts) {
  uint64_t seed = 0;
  for (const uint64_t part : parts) seed = Random(seed ^ part).Next();
  return seed;
}

// For names, and not for anything large.
constexpr uint64_t HashText(std::string_view text) {
  uint64_t hash = 0;
  for (const char letter : text) hash = DeriveSeed({hash, static_cast<uint8_t>(letter)});
  return hash;
}

}  // namespace feedbench::pipeline
