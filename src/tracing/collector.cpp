#include "tracing/collector.h"

#include <otlp.pb.h>

#include <endian.h>

#include <utility>

#include "base/version.h"
#include "http/transfer.h"
#include "rpc/client.h"

namespace tandem::tracing {
namespace {

std::string id_bytes(uint64_t id) {
  const uint64_t ordered = htobe64(id);
  return {reinterpret_cast<const char*>(&ordered), sizeof ordered};
}

void write_attribute(const Attribute& attribute, wire::Attribute& out) {
  out.set_key(attribute.key);
  wire::Value& value = *out.mutable_value();
  if (const auto* text = std::get_if<std::string>(&attribute.value)) value.set_text(*text);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) value.set_integer(*integer);
  if (const auto* number = std::get_if<double>(&attribute.value)) value.set_number(*number);
  if (const auto* list = std::get_if<std::vector<std::string>>(&attribute.value)) {
    for (const std::string& text : *list) value.mutable_list()->add_values()->set_text(text);
  }
}

std::string encode(const Options& options, std::span<const Span> spans) {
  constexpr int kServerKind = 2;
  constexpr int kErrorStatus = 2;
  wire::Export batch;
  wire::Process& process = *batch.add_processes();
  for (const Attribute& attribute : options.resource)
    write_attribute(attribute, *process.mutable_resource()->add_attributes());
  wire::Library& library = *process.add_libraries();
  library.mutable_scope()->set_name("tandem");
  library.mutable_scope()->set_version(std::string(version()));
  for (const Span& span : spans) {
    wire::Span& out = *library.add_spans();
    out.set_trace_id(id_bytes(span.context.trace_high) + id_bytes(span.context.trace_low));
    out.set_span_id(id_bytes(span.context.span));
    if (span.parent != 0) out.set_parent_span_id(id_bytes(span.parent));
    out.set_name(span.name);
    out.set_kind(kServerKind);
    out.set_start_nanoseconds(std::chrono::nanoseconds(span.start.time_since_epoch()).count());
    out.set_end_nanoseconds(std::chrono::nanoseconds(span.end.time_since_epoch()).count());
    for (const Attribute& attribute : span.attributes)
      write_attribute(attribute, *out.add_attributes());
    if (span.failed) out.mutable_status()->set_code(kErrorStatus);
  }
  return batch.SerializeAsString();
}

class HttpCollector final : public Collector, private http::Transfer::Listener {
 public:
  HttpCollector(http::EventLoop& loop, Options options, Done done)
      : options_(std::move(options)), done_(std::move(done)) {
    const http::Url& url = options_.collector;
    client_ = std::make_shared<http::Client>(
        loop, url, url.tls ? std::optional(http::TlsTrust(std::nullopt)) : std::nullopt);
    options_.headers.emplace_back("Content-Type", "application/x-protobuf");
  }

  void cancel() override { transfer_.reset(); }

  void send(std::span<const Span> spans) override {
    const std::string body = encode(options_, spans);
    transfer_.emplace(client_, client_->head("POST", "", options_.headers, body.size()) + body,
                      static_cast<Listener&>(*this));
  }

 private:
  void on_head(const http::Response& response) override { status_ = response.status; }
  void on_data(std::string_view /*bytes*/) override {}
  void on_done() override {
    on_failure(status_ / 100 == 2 ? "" : fmt::format("it answered with status {}", status_));
  }
  void on_failure(const std::string& cause) override { done_(cause); }

  Options options_;
  Done done_;
  std::shared_ptr<http::Client> client_;
  std::optional<http::Transfer> transfer_;
  int status_ = 0;
};

class GrpcCollector final : public Collector {
 public:
  GrpcCollector(http::EventLoop& loop, Options options, Done done)
      : loop_(loop),
        options_(std::move(options)),
        done_(std::move(done)),
        client_(rpc::make_client_queue(), options_.collector.authority_with_port(),
                options_.collector.tls ? std::optional(http::trusted_pem(std::nullopt))
                                       : std::nullopt) {}

  void cancel() override { call_.reset(); }

  void send(std::span<const Span> spans) override {
    call_ = client_.call({"/opentelemetry.proto.collector.trace.v1.TraceService/Export",
                          options_.headers, encode(options_, spans), std::nullopt},
                         [this, alive = std::weak_ptr(alive_)] {
                           loop_.post([this, alive] {
                             if (!alive.expired()) take_status();
                           });
                         });
  }

 private:
  void take_status() {
    const std::optional<rpc::Status> status = call_ ? call_->take().status : std::nullopt;
    if (!status) return;
    done_(status->code == rpc::Code::ok
              ? ""
              : fmt::format("gRPC status {}, {}", static_cast<int>(status->code),
                            printable(status->message)));
  }

  http::EventLoop& loop_;
  Options options_;
  Done done_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  rpc::Client client_;
  std::unique_ptr<rpc::ClientCall> call_;
};

}  // namespace

std::unique_ptr<Collector> Collector::open(http::EventLoop& loop, const Options& options,
                                           Done done) {
  if (options.grpc) return std::make_unique<GrpcCollector>(loop, options, std::move(done));
  return std::make_unique<HttpCollector>(loop, options, std::move(done));
}

}  // namespace tandem::tracing
