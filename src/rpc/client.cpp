#include "rpc/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "rpc/queue.h"

namespace tandem::rpc {
namespace {

constexpr size_t kUnreadMessages = 256;
constexpr int kMostMessageBytes = 64 << 20;

// A stream lives as long as its operations. All its members need the queue's lock.
struct OutgoingStream : std::enable_shared_from_this<OutgoingStream> {
  template <class Action>
  void* then(Action action) {
    return queue->then([self = shared_from_this(), action = std::move(action)](bool ok) {
      if (self->wake) action(ok);
    });
  }

  void start(const std::string& message) {
    stream->StartCall(then([this, buffer = to_buffer(message)](bool ok) {
      if (ok) stream->WriteLast(buffer, {}, then([](bool /*ok*/) {}));
      read();
    }));
  }

  void read() {
    stream->Read(&incoming, then([this](bool ok) {
      if (!ok) {
        finish();
        return;
      }
      received.messages.push_back(take_bytes(incoming));
      if (received.messages.size() == 1) wake();
      if (received.messages.size() < kUnreadMessages) read();
    }));
  }

  void finish() {
    stream->Finish(&status, then([this](bool /*ok*/) {
      received.status = {static_cast<Code>(status.error_code()), status.error_message(),
                         copy_of(context.GetServerTrailingMetadata())};
      wake();
    }));
  }

  Queue* queue = nullptr;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  grpc::ByteBuffer incoming;
  grpc::Status status;
  std::function<void()> wake;  // This is empty once nobody wants the call.
  ClientCall::Received received;
};

class OutgoingCall final : public ClientCall {
 public:
  OutgoingCall(std::shared_ptr<Queue> queue, std::shared_ptr<OutgoingStream> stream)
      : queue_(std::move(queue)), stream_(std::move(stream)) {}
  OutgoingCall(const OutgoingCall&) = delete;
  OutgoingCall& operator=(const OutgoingCall&) = delete;

  ~OutgoingCall() override {
    const auto held = queue_->lock();
    stream_->wake = nullptr;
    stream_->context.TryCancel();
  }

  Received take() override {
    const auto held = queue_->lock();
    if (stream_->received.messages.size() >= kUnreadMessages) stream_->read();
    return std::exchange(stream_->received, {});
  }

 private:
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<OutgoingStream> stream_;
};

// gRPC aborts the process if a name has capitals, or if a value is not printable.
void add_metadata(const Metadata& metadata, grpc::ClientContext& context) {
  for (auto [name, value] : metadata) {
    for (char& c : name) c = static_cast<char>(std::tolower(c));
    if (std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
      context.AddMetadata(name, value);
    }
  }
}

std::shared_ptr<grpc::Channel> connect(const std::string& authority,
                                       const std::optional<std::string>& trusted_pem) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMostMessageBytes);
  // The caller decides where a request goes, and whether it is tried again.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A server that restarts is found within a second, and a dead connection within a minute.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  // The flow-control window would grow to megabytes, and a slow reader would apply no backpressure.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  return grpc::CreateCustomChannel("dns:///" + authority,
                                   trusted_pem ? grpc::SslCredentials({*trusted_pem, "", ""})
                                               : grpc::InsecureChannelCredentials(),
                                   arguments);
}

}  // namespace

std::shared_ptr<Queue> make_client_queue() {
  capture_library_log();
  return std::make_shared<Queue>(std::make_unique<grpc::CompletionQueue>());
}

struct Client::State {
  std::shared_ptr<Queue> queue;
  grpc::GenericStub stub;
};

Client::Client(std::shared_ptr<Queue> queue, const std::string& authority,
               const std::optional<std::string>& trusted_pem)
    : state_(new State{std::move(queue), grpc::GenericStub(connect(authority, trusted_pem))}) {}

Client::~Client() = default;

std::unique_ptr<ClientCall> Client::call(const Request& request, std::function<void()> wake) const {
  const auto stream = std::make_shared<OutgoingStream>();
  Queue& queue = *state_->queue;
  stream->queue = &queue;
  stream->wake = std::move(wake);
  add_metadata(request.metadata, stream->context);
  if (request.patience) {
    stream->context.set_deadline(std::chrono::system_clock::now() + *request.patience);
  }
  stream->stream = state_->stub.PrepareCall(&stream->context, request.method, queue.get());
  const auto held = queue.lock();
  stream->start(request.message);
  return std::make_unique<OutgoingCall>(state_->queue, stream);
}

}  // namespace tandem::rpc
