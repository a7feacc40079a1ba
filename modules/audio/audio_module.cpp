#include "audio_module.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/cpu.h>
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>
#include <libswresample/swresample.h>
}

#include <algorithm>
#include <memory>
#include <mutex>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>

namespace {

// Playlists and the like are left out, since they name other files and hosts.
constexpr const char* kContainers = "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,caf,amr";
constexpr const char* kHoled = "it is damaged in the middle";

template <class Object, void (*Free)(Object**)>
struct Freer {
  void operator()(Object* object) const { Free(&object); }
};
template <class Object, void (*Free)(Object**)>
using Owned = std::unique_ptr<Object, Freer<Object, Free>>;

void free_input(AVIOContext** input) {
  av_freep(static_cast<void*>(&(*input)->buffer));
  avio_context_free(input);
}

void check(int status, const char* cause) {
  if (status < 0) throw std::runtime_error(cause);
}

// FFmpeg drops a damaged Ogg page without a word, and its second of speech with it.
bool loses_an_ogg_page(std::string_view file) {
  constexpr std::string_view kStart = "OggS";
  constexpr size_t kHeader = 27;
  constexpr size_t kChecksum = 22;
  if (!file.starts_with(kStart)) return false;
  while (file.starts_with(kStart) && file.size() > kHeader) {
    const std::string_view sizes = file.substr(kHeader, static_cast<uint8_t>(file[kHeader - 1]));
    const size_t length = std::accumulate(sizes.begin(), sizes.end(), kHeader + sizes.size(),
                                          [](size_t sum, uint8_t size) { return sum + size; });
    std::string page(file.substr(0, length));
    const uint32_t stated = AV_RB32(&page[kChecksum]);
    page.replace(kChecksum, sizeof stated, sizeof stated, '\0');
    const auto* bytes = reinterpret_cast<const uint8_t*>(page.data());
    if (av_crc(av_crc_get_table(AV_CRC_32_IEEE), 0, bytes, page.size()) != stated) break;
    file.remove_prefix(page.size());
  }
  return file.find(kStart, 1) != std::string_view::npos;
}

// Returns how far into these bytes, or beyond them, an ID3 tag that starts in them reaches.
size_t end_of_id3_tag(std::string_view bytes) {
  constexpr size_t kHeader = 10;
  const size_t at = bytes.find("ID3");
  if (at == std::string_view::npos || at + kHeader > bytes.size()) return 0;
  if (bytes[at + 3] < 2 || bytes[at + 3] > 4 || bytes[at + 4] != 0) return 0;
  size_t length = 0;
  for (const uint8_t digit : bytes.substr(at + 6, 4)) length = length << 7 | (digit & 0x7F);
  return at + kHeader + length;
}

class FfmpegAudio final : public TandemAudio {
 public:
  FfmpegAudio(std::span<const char> bytes, int sample_rate)
      : bytes_(bytes), sample_rate_(sample_rate) {
    if (loses_an_ogg_page({bytes.data(), bytes.size()})) throw std::runtime_error(kHoled);
    constexpr int kBufferBytes = 1 << 16;
    input_.reset(avio_alloc_context(static_cast<unsigned char*>(av_malloc(kBufferBytes)),
                                    kBufferBytes, 0, this, copy_bytes, nullptr, seek));
    AVFormatContext* container = avformat_alloc_context();
    container->pb = input_.get();
    container->format_whitelist = av_strdup(kContainers);
    container->protocol_whitelist = av_strdup("none");
    check(avformat_open_input(&container, "", nullptr, nullptr),
          "it is damaged, or in no known format");
    container_.reset(container);

    for (AVStream* stream : std::span(container->streams, container->nb_streams)) {
      const bool is_wanted =
          stream_ == nullptr && stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
      if (is_wanted) stream_ = stream;
      stream->discard = is_wanted ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
    }
    if (stream_ == nullptr) throw std::runtime_error("it has no sound track");
    const AVCodec* codec = avcodec_find_decoder(stream_->codecpar->codec_id);
    if (codec == nullptr) throw std::runtime_error("its codec is not known");
    decoder_.reset(avcodec_alloc_context3(codec));
    check(avcodec_parameters_to_context(decoder_.get(), stream_->codecpar),
          "its header is damaged");
    decoder_->pkt_timebase = stream_->time_base;
    check(avcodec_open2(decoder_.get(), codec, nullptr), "its header is damaged");
  }

  bool read(std::vector<float>& samples) override {
    for (;;) {
      const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (status == 0) break;
      if (status == AVERROR_EOF) return flush(samples);
      if (status == AVERROR(EAGAIN)) {
        send_packet();
      } else {
        note_damage();
      }
    }
    // Tags and cut frames at either end of a file are common, and lose nothing within it.
    if (damage_follows_sound_) throw std::runtime_error(kHoled);
    has_sound_ = true;
    const Format format{frame_->format, frame_->sample_rate, frame_->ch_layout.nb_channels};
    if (format != format_ || !resampler_) {
      flush(samples);
      start_resampler(format_ = format);
    }
    resample(const_cast<const uint8_t**>(frame_->extended_data), frame_->nb_samples, samples);
    return true;
  }

 private:
  using Format = std::tuple<int, int, int>;

  static int copy_bytes(void* opaque, uint8_t* out, int room) {
    auto& self = *static_cast<FfmpegAudio*>(opaque);
    const auto count = std::min<int64_t>(room, std::ssize(self.bytes_) - self.position_);
    if (count <= 0) return AVERROR_EOF;
    std::copy_n(self.bytes_.data() + self.position_, count, out);
    self.position_ += count;
    return static_cast<int>(count);
  }

  static int64_t seek(void* opaque, int64_t offset, int whence) {
    auto& self = *static_cast<FfmpegAudio*>(opaque);
    if ((whence & AVSEEK_SIZE) != 0) return std::ssize(self.bytes_);
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
    return self.position_ = offset;
  }

  void note_damage() {
    constexpr int kMostFaults = 64;
    if (++faults_ > kMostFaults) throw std::runtime_error("it is damaged");
    damage_follows_sound_ = has_sound_;
  }

  // MP3 files that were joined have tags in the middle, which FFmpeg takes for sound.
  bool is_tag(const AVPacket& packet) {
    if (decoder_->codec_id != AV_CODEC_ID_MP3) return false;
    const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
    if (tag_left_ == 0) tag_left_ = end_of_id3_tag(bytes);
    if (tag_left_ == 0) return false;
    tag_left_ -= std::min(tag_left_, bytes.size());
    return true;
  }

  void send_packet() {
    const int status = av_read_frame(container_.get(), packet_.get());
    if (status == AVERROR_EOF) {
      avcodec_send_packet(decoder_.get(), nullptr);
      return;
    }
    if (status < 0 || (packet_->stream_index == stream_->index && !is_tag(*packet_) &&
                       avcodec_send_packet(decoder_.get(), packet_.get()) < 0))
      note_damage();
    av_packet_unref(packet_.get());
  }

  void start_resampler(const Format& format) {
    const auto [type, rate, channels] = format;
    if (rate < 1000 || rate > 768'000)
      throw std::runtime_error("its rate is " + std::to_string(rate) + " Hz");
    AVChannelLayout mono{};
    AVChannelLayout layout{};
    av_channel_layout_default(&mono, 1);
    av_channel_layout_default(&layout, channels);
    SwrContext* resampler = nullptr;
    const char* cause = "its channels cannot be mixed";
    check(swr_alloc_set_opts2(&resampler, &mono, AV_SAMPLE_FMT_FLT, sample_rate_, &layout,
                              static_cast<AVSampleFormat>(type), rate, 0, nullptr),
          cause);
    resampler_.reset(resampler);
    const std::vector<double> mean(channels, 1.0 / channels);
    check(swr_set_matrix(resampler, mean.data(), channels), cause);
    check(swr_init(resampler), cause);
  }

  void resample(const uint8_t** planes, int count, std::vector<float>& samples) {
    const size_t before = samples.size();
    const int room = std::max(swr_get_out_samples(resampler_.get(), count), 0);
    samples.resize(before + room);
    auto* out = reinterpret_cast<uint8_t*>(samples.data() + before);
    const int written = swr_convert(resampler_.get(), &out, room, planes, count);
    check(written, "it cannot be resampled");
    samples.resize(before + written);
  }

  // Returns false if there was nothing to flush.
  bool flush(std::vector<float>& samples) {
    if (!resampler_) return false;
    resample(nullptr, 0, samples);
    resampler_.reset();
    return true;
  }

  std::span<const char> bytes_;
  int sample_rate_;
  int64_t position_ = 0;
  Owned<AVIOContext, free_input> input_;
  Owned<AVFormatContext, avformat_close_input> container_;
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext, avcodec_free_context> decoder_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Owned<AVFrame, av_frame_free> frame_{av_frame_alloc()};
  Owned<SwrContext, swr_free> resampler_;
  Format format_;
  size_t tag_left_ = 0;
  int faults_ = 0;
  bool has_sound_ = false;
  bool damage_follows_sound_ = false;
};

}  // namespace

TandemAudio* tandem_open_audio(const char* bytes, size_t size, int sample_rate) {
  static std::once_flag once;
  std::call_once(once, [] {
    av_log_set_level(AV_LOG_QUIET);
    av_force_cpu_flags(0);  // Its vector code rounds differently on each kind of CPU.
  });
  return new FfmpegAudio({bytes, size}, sample_rate);
}
