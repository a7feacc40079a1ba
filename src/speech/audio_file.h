#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

class TandemAudio;

namespace tandem::speech {

inline constexpr int kSampleRate = 16000;

// A file of sound, in any of the usual formats.
struct AudioFile {
  std::string name;  // For messages.
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // It keeps the bytes.
};

// Throws unless this installation can decode audio.
void require_audio_decoder();

// Decodes a file a little at a time. A fault in it is a RequestError.
class AudioReader {
 public:
  explicit AudioReader(AudioFile file);
  ~AudioReader();

  // Appends some samples of one channel, at kSampleRate. Returns false at the end.
  bool read(std::vector<float>& samples);

 private:
  [[noreturn]] void refuse(std::string_view cause) const;

  AudioFile file_;
  std::unique_ptr<TandemAudio> decoder_;
};

}  // namespace tandem::speech
