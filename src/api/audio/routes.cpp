#include "api/audio/routes.h"

#include <utility>

#include "api/event_stream.h"

namespace tandem::api::audio {
namespace {

// Writes on the model's thread, and posts to the sink. A transcript is small beside its recording,
// so a slow client holds up nothing.
class TranscriptSender {
 public:
  TranscriptSender(const SpeechCall& call, serving::TaskHandle handle, serving::ResponseSink& sink)
      : layout_(call.layout), streams_(call.stream), handle_(std::move(handle)), sink_(sink) {}

  void operator()(const speech::Transcription& transcription, std::exception_ptr error) {
    const speech::Transcript& transcript = transcription.transcript();
    const bool is_done = transcription.is_done();
    if (error) {
      handle_.fail(std::move(error));
    } else if (streams_) {
      std::string events;
      if (const std::string text = transcript.text(); text.size() > sent_)
        events = delta_event(text.substr(std::exchange(sent_, text.size())));
      if (is_done) events += done_event(transcript);
      handle_.post([&sink = sink_, events, is_done] {
        if (!events.empty()) sink.write(events);
        if (is_done) sink.end_stream();
      });
    } else if (is_done) {
      handle_.post(
          [&sink = sink_, type = content_type(layout_.format),
           body = write_transcript(transcript, layout_)] { sink.respond(200, type, body); });
    }
  }

 private:
  Layout layout_;
  bool streams_;
  serving::TaskHandle handle_;
  serving::ResponseSink& sink_;
  size_t sent_ = 0;
};

class SpeechTask final : public serving::Task {
 public:
  SpeechTask(serving::ResponseSink& sink, std::shared_ptr<const SpeechBackend> backend)
      : sink_(sink), backend_(std::move(backend)) {}

  std::string heartbeat() override { return std::string(kHeartbeat); }
  std::string failure(const http::StatusError& error) override { return stream_failure(error); }

  // A small file can take minutes to decode, so it takes turns with others, and ends with its
  // client.
  void survey(const SpeechCall& call, const serving::TaskHandle& handle,
              serving::WorkQueue& queue) {
    handle.offload(queue, sink_.context(), [this, call, handle, &queue, backend = backend_] {
      using Clock = std::chrono::steady_clock;
      const Clock::time_point end = Clock::now() + std::chrono::milliseconds(50);
      bool has_more = true;
      while (has_more && Clock::now() < end) has_more = call.recording->survey_more();
      std::shared_ptr<speech::Transcription> ready;
      if (!has_more) {
        ready = std::make_shared<speech::Transcription>(backend->model->speech,
                                                        std::move(*call.recording), call.settings);
      }
      return [this, call, handle, &queue, ready] {
        ready ? submit(call, ready, handle) : survey(call, handle, queue);
      };
    });
  }

 private:
  void submit(const SpeechCall& call, const std::shared_ptr<speech::Transcription>& transcription,
              const serving::TaskHandle& handle) {
    sink_.context().report->details = {{"audio_s", double{transcription->transcript().seconds}}};
    submission_ = backend_->worker->submit(transcription, TranscriptSender(call, handle, sink_),
                                           sink_.context().share);
    if (call.stream) sink_.start_stream(serving::kEventStream);
  }

  serving::ResponseSink& sink_;
  std::shared_ptr<const SpeechBackend> backend_;
  std::shared_ptr<void> submission_;
};

void start_speech_task(serving::ResponseSink& sink, serving::WorkQueues& queues,
                       serving::BodyPtr body, const ModelLease& model, bool translates) {
  const auto backend = std::static_pointer_cast<const SpeechBackend>(model);
  backend->worker->check_capacity(sink.context().share);
  const auto task = std::make_shared<SpeechTask>(sink, backend);
  sink.attach(task);
  const serving::TaskHandle handle(queues.loop, task, sink);
  const std::string type(sink.context().request.header("Content-Type"));
  // A small file can hold hours, so none is read on the threads that chats need.
  serving::WorkQueue& queue = queues.corpora;
  handle.offload(
      queue, sink.context(),
      [&task = *task, &queue, handle, backend, type, body = std::move(body), translates] {
        return [&task, &queue, handle, call = read_speech_call(type, body, *backend, translates)] {
          task.survey(call, handle, queue);
        };
      });
}

}  // namespace

void start_transcription(serving::ResponseSink& sink, serving::WorkQueues& queues,
                         serving::BodyPtr body, const ModelLease& model) {
  start_speech_task(sink, queues, std::move(body), model, false);
}

void start_translation(serving::ResponseSink& sink, serving::WorkQueues& queues,
                       serving::BodyPtr body, const ModelLease& model) {
  start_speech_task(sink, queues, std::move(body), model, true);
}

}  // namespace tandem::api::audio
