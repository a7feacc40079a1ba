#pragma once

#include <cstddef>
#include <vector>

// What libtandem-audio.so gives the program that it was built with. A fault in a file is a
// std::runtime_error, whose message is the cause.
class TandemAudio {
 public:
  virtual ~TandemAudio() = default;

  // Appends some samples, mixed to one channel. Returns false at the end.
  virtual bool read(std::vector<float>& samples) = 0;
};

// The bytes must outlive the result, which the caller owns.
extern "C" [[gnu::visibility("default")]] TandemAudio* tandem_open_audio(const char* bytes,
                                                                         size_t size,
                                                                         int sample_rate);
