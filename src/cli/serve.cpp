#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "api/openai.h"
#include "base/files.h"
#include "cli/engine_flags.h"
#include "cli/flag_values.h"
#include "cli/listen_flags.h"
#include "server/worker.h"

namespace tandem::cli {
namespace {

constexpr int kDefaultSequences = 128;
constexpr int kMostQueued = 1'000'000;

class Serve : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(models_);
    flags.add("--served-model-name,--alias", names_,
              "The names that requests may use: by default MODEL", "NAME");
    flags.add("--default-chat-template-kwargs", template_arguments_,
              "Template arguments for requests that do not set them", "JSON");
    flags.add("--override-generation-config", generation_config_,
              "Sampling defaults in place of the model's", "JSON");
    flags.add("--max-num-seqs", sequences_, "Most answers computed at once: 128 by default", "N");
    flags.add("--max-queued-requests", queued_, "How many more may wait: 256 by default", "N");
    flags.add("--cache-dir", cache_dir_, "Keep prefixes here, so that they survive a restart",
              "DIR");
    flags.add("--cache-dir-size", cache_dir_size_, "The most to keep there: 10G by default",
              "SIZE");
    flags.add("--shutdown-timeout", shutdown_timeout_,
              "How long requests may go on after SIGTERM: 25 by default", "SECONDS");
    flags.add("--role", role_, "Its part behind a gateway: regular by default", "ROLE").choices = {
        "regular", "prefill", "decode"};
    flags.add("--peer-key", peer_key_,
              "With a role, the key that it shares with the gateway; or TANDEM_PEER_KEY", "KEY");
    flags.add("--ca-cert-path", peer_certificates_,
              "PEM certificates to trust in prefill workers, beside the system's", "FILE");
    flags.add("--grpc-port", grpc_port_, "Also serve gateways over gRPC; 0 takes a free port", "N");
    listen_flags_.declare(flags);
    engine_flags_.declare(flags);
  }

  void run() override {
    server::WorkerOptions options;
    options.model = served_model();
    options.engine = engine_options();
    options.peers = peer_options();
    options.frontend = listen_flags_.frontend_options();
    options.http = listen_flags_.server_options();
    if (grpc_port_) {
      options.grpc = grpc_options();
      options.http.other_connections = server::RpcPort::most_connections(options.http.limits);
    }
    read_seconds("--shutdown-timeout", shutdown_timeout_, options.shutdown_timeout, 0);
    options.chat_template = engine_flags_.chat_template;
    check_paths();
    EngineHost host(engine_flags_, EngineHost::Profiling::on_request);
    options.profiler = host.device().profiler;
    server::run_worker(options, [&](const Checkpoint& checkpoint, const EngineOptions& engine) {
      return host.load(checkpoint, options.model.source, engine);
    });
  }

 private:
  // They are used with the model, which may come only after a long download.
  void check_paths() const {
    if (const auto& file = engine_flags_.chat_template;
        file && ::access(file->c_str(), R_OK) != 0) {
      fail("cannot read {}: {}. --chat-template takes a file.", printable(*file),
           errno_text(errno));
    }
    if (!cache_dir_) return;
    const std::error_code error = make_writable_folder(*cache_dir_);
    if (error && error != std::errc::no_space_on_device) {
      fail("cannot use {}: {}. Give --cache-dir a folder that tandem may write to.", *cache_dir_,
           error.message());
    }
  }

  [[nodiscard]] api::ServedModel served_model() const {
    if (models_.size() > 1) {
      fail<UsageError>("this version serves one model, and {} were named. Start a server for each.",
                       models_.size());
    }
    api::ServedModel model;
    model.source = models_.front();
    for (const std::string& name : names_.empty() ? models_ : names_) {
      if (name.empty() || printable(name, name.size()) != name) {
        fail<UsageError>("'{}' cannot be a model's name. Give one with --served-model-name.",
                         printable(name));
      }
      if (std::ranges::count(model.names, name) == 0) model.names.push_back(name);
    }
    if (generation_config_) api::openai::set_generation_defaults(*generation_config_, model);
    if (template_arguments_) api::openai::set_template_arguments(*template_arguments_, model);
    return model;
  }

  [[nodiscard]] EngineOptions engine_options() const {
    EngineOptions options = engine_flags_.options();
    options.max_sequences = kDefaultSequences;
    read_count("--max-num-seqs", sequences_, 1, EngineOptions::kMostSequences,
               options.max_sequences);
    read_count("--max-queued-requests", queued_, 0, kMostQueued, options.max_queue);
    if (cache_dir_ == "") fail<UsageError>("--cache-dir is empty. Name a folder, or leave it out.");
    if (cache_dir_size_ && !cache_dir_) fail<UsageError>("--cache-dir-size needs --cache-dir too.");
    if (cache_dir_) options.cache_dir = *cache_dir_;
    read_size("--cache-dir-size", cache_dir_size_, options.cache_dir_bytes);
    return options;
  }

  [[nodiscard]] server::RpcOptions grpc_options() const {
    constexpr size_t kMostPemBytes = 1 << 20;
    server::RpcOptions options;
    read_count("--grpc-port", grpc_port_, 0, 65535, options.port);
    if (const auto& certificate = listen_flags_.certificate) {
      options.certificate.chain_pem = read_file(*certificate, kMostPemBytes);
      options.certificate.key_pem =
          read_file(listen_flags_.private_key.value_or(*certificate), kMostPemBytes);
    }
    return options;
  }

  [[nodiscard]] server::PeerOptions peer_options() const {
    server::PeerOptions options;
    if (role_ == "prefill") options.role = server::Role::prefill;
    if (role_ == "decode") options.role = server::Role::decode;
    if (peer_key_ && options.role == server::Role::regular) {
      fail<UsageError>("--peer-key needs --role prefill or --role decode.");
    }
    options.key = read_peer_key(peer_key_);
    if (peer_certificates_) {
      if (role_ != "decode") fail<UsageError>("--ca-cert-path needs --role decode.");
      options.trust.emplace(*peer_certificates_);
    }
    return options;
  }

  std::vector<std::string> models_;
  std::vector<std::string> names_;
  std::optional<std::string> template_arguments_;
  std::optional<std::string> generation_config_;
  std::optional<int64_t> sequences_;
  std::optional<int64_t> queued_;
  std::optional<std::string> cache_dir_;
  std::optional<std::string> cache_dir_size_;
  std::optional<double> shutdown_timeout_;
  std::optional<int64_t> grpc_port_;
  std::string role_;
  std::optional<std::string> peer_key_;
  std::optional<std::string> peer_certificates_;
  ListenFlags listen_flags_;
  EngineFlags engine_flags_;
};

const Registration<Serve> kServe("serve", "Serve a model over HTTP, with OpenAI's API");

}  // namespace
}  // namespace tandem::cli
