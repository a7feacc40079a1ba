#include "cli/flags/serve_flags.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "api/openai/operator_defaults.h"
#include "base/files.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {
namespace {

constexpr int kDefaultSequences = 128;
constexpr int kMostQueued = 1'000'000;

}  // namespace

void ServeFlags::declare(Flags& flags) {
  flags.add("MODEL", models,
            "A Hugging Face id (owner/name, owner/name@revision, owner/name:Q4_K_M), a folder or a "
            ".gguf file. With none, it serves whatever is on this machine");
  flags.add("--models-dir", model_folders_, "With no MODEL, also serve the models in these folders",
            "DIR");
  flags.add("--idle-timeout", idle_timeout_,
            "Unload a model of several once it is idle for so long: 300 by default with no MODEL; "
            "-1 never does",
            "SECONDS");
  flags.add("--served-model-name,--alias", names_,
            "The names that requests may use: by default MODEL. With several models, one for each",
            "NAME");
  flags.add("--pin", pinned_, "Load these of several models at the start, and never unload them",
            "NAME");
  flags.add("--default-chat-template-kwargs", template_arguments_,
            "Template arguments for requests that do not set them", "JSON");
  flags.add("--override-generation-config", generation_config_,
            "Sampling defaults in place of the model's", "JSON");
  flags.add("--truncate-inputs", truncates_inputs_,
            "Cut a text that is too long to embed or rank, in place of an error");
  flags.add("--max-num-seqs", sequences_, "Most answers computed at once: 128 by default", "N");
  flags.add("--max-queued-requests", queued_,
            "How many more may wait: 256 by default, or 16 for images", "N");
  flags.add("--cache-dir", cache_dir_, "Keep prefixes here, so that they survive a restart", "DIR");
  flags.add("--cache-dir-size", cache_dir_size_, "The most to keep there: 10G by default", "SIZE");
  flags.add("--record", record_, "Append each request's prompt here, for 'tandem draft collect'",
            "FILE");
  flags.add("--learn", learn_,
            "Keep requests and replies here, and train a draft on them while idle", "DIR");
  flags.add("--learn-size", learn_size_, "The most of them to keep: 4G by default", "SIZE");
  flags.add("--shutdown-timeout", shutdown_timeout_,
            "How long requests may go on after SIGTERM: 25 by default", "SECONDS");
  flags.add("--role", role_, "Its part behind a gateway: regular by default", "ROLE").choices = {
      "regular", "prefill", "decode"};
  flags.add("--peer-key", peer_key_,
            "With a role, the key that it shares with the gateway; or TANDEM_PEER_KEY", "KEY");
  flags.add("--ca-cert-path", peer_certificates_,
            "PEM certificates to trust in prefill workers, beside the system's", "FILE");
  flags.add("--grpc-port", grpc_port_, "Also serve gateways over gRPC; 0 takes a free port", "N");
  flags.add("--ready-fd", ready_descriptor_, "Write its URLs to this descriptor when it is ready",
            "N");
  listen_flags_.declare(flags);
  engine.declare(flags);
  engine.declare_ranks(flags);
  adapter_flags_.declare(flags);
  vision_flags_.declare(flags);
  vision_flags_.declare_limits(flags);
  image_flags_.declare(flags, ", for image requests that do not say");
}

std::string_view ServeFlags::one_for_generating() const {
  const std::string_view own =
      first_given({{"--default-chat-template-kwargs", template_arguments_.has_value()},
                   {"--override-generation-config", generation_config_.has_value()},
                   {"--max-num-seqs", sequences_.has_value()},
                   {"--cache-dir", cache_dir_.has_value()},
                   {"--record", record_.has_value()},
                   {"--role", has_role()},
                   {"--grpc-port", grpc_port_.has_value()}});
  if (!vision_flags_.one_given().empty()) return vision_flags_.one_given();
  if (!adapter_flags_.one_given().empty()) return adapter_flags_.one_given();
  return own.empty() ? engine.one_for_generating() : own;
}

void ServeFlags::read_models(worker::WorkerOptions& options) const {
  constexpr double kUsualIdleSeconds = 300;
  options.on_demand = models.empty();
  if (options.on_demand) {
    refuse_flags_of_one_model();
    if (const auto flag =
            first_given({{"--served-model-name", !names_.empty()}, {"--pin", !pinned_.empty()}});
        !flag.empty())
      fail<UsageError>("{} needs the models to be named. Name them, or leave it out.", flag);
    options.model = served_model("", {});
    options.model_folders.assign(model_folders_.begin(), model_folders_.end());
  } else if (!model_folders_.empty()) {
    fail<UsageError>("--models-dir is for a server with no MODEL. Leave one of them out.");
  } else if (models.size() > 1) {
    options.pool = pool();
    options.model = options.pool.front().model;
  } else {
    options.model = served_model(models.front(), names_.empty() ? models : names_);
    if (const auto flag = first_given(
            {{"--pin", !pinned_.empty()}, {"--idle-timeout", idle_timeout_.has_value()}});
        !flag.empty())
      fail<UsageError>("{} needs several models. A single one stays loaded.", flag);
  }
  const double idle = idle_timeout_.value_or(options.on_demand ? kUsualIdleSeconds : -1);
  if (idle != -1) read_seconds("--idle-timeout", idle, options.idle_timeout.emplace(), 0);
  options.adapters = adapter_flags_.adapters(options.model.names);
}

worker::WorkerOptions ServeFlags::model_options() const {
  worker::WorkerOptions options;
  read_models(options);
  options.memory_budget = engine.budget();
  options.engine = engine_options();
  // Two workers' pages must be alike, which they would not be if only one had room for a head.
  if (DraftOptions::HeadWish& wish = options.engine.draft.head_wish;
      has_role() && wish == DraftOptions::HeadWish::welcome) {
    wish = DraftOptions::HeadWish::none;
  }
  options.sight = vision_flags_.sight();
  options.images = image_flags_.options();
  if (queued_) options.image_queue = options.engine.max_queue;
  options.text_flag = engine.one_for_text();
  options.generator_flag = one_for_generating();
  options.image_flag = image_flags_.one_given();
  return options;
}

worker::WorkerOptions ServeFlags::options() const {
  worker::WorkerOptions options = model_options();
  static_cast<void>(learn_options());
  options.peers = peer_options();
  options.frontend =
      listen_flags_.frontend_options(has_role() ? "tandem-" + role_ : "tandem-worker");
  options.http = listen_flags_.server_options();
  if (grpc_port_) {
    read_count("--grpc-port", grpc_port_, 0, 65535, options.grpc.emplace().port);
    options.http.other_connections = worker::RpcPort::most_connections(options.http.limits);
  }
  read_seconds("--shutdown-timeout", shutdown_timeout_, options.shutdown_timeout, 0);
  options.chat_template = engine.chat_template;
  if (record_) options.record = *record_;
  if (ready_descriptor_) {
    read_count("--ready-fd", ready_descriptor_, 1, INT_MAX, options.ready_descriptor.emplace());
    if (::fcntl(*options.ready_descriptor, F_GETFD) < 0) {
      fail<UsageError>("--ready-fd is {}, which is not open. Pass one that is.",
                       *ready_descriptor_);
    }
  }
  return options;
}

std::optional<LearnOptions> ServeFlags::learn_options() const {
  if (!learn_) {
    if (learn_size_) fail<UsageError>("--learn-size needs --learn.");
    return std::nullopt;
  }
  if (engine.rank_count() > 1 || has_role())
    fail<UsageError>("--learn needs a whole model. Leave out --tensor-parallel-size and --role.");
  if (engine.options().draft.head_wish == DraftOptions::HeadWish::required)
    fail<UsageError>("--learn takes the place of the model's own head. Leave one of them out.");
  LearnOptions options{*learn_};
  read_size("--learn-size", learn_size_, options.most_bytes);
  return options;
}

void ServeFlags::check_paths() const {
  if (const auto& file = engine.chat_template; file && ::access(file->c_str(), R_OK) != 0) {
    fail("cannot read {}: {}. --chat-template takes a file.", printable(*file), errno_text(errno));
  }
  check_model_folders(model_folders_);
  if (!cache_dir_) return;
  const std::error_code error = make_writable_folder(*cache_dir_);
  if (error && error != std::errc::no_space_on_device) {
    fail("cannot use {}: {}. Give --cache-dir a folder that tandem may write to.", *cache_dir_,
         error.message());
  }
}

void ServeFlags::refuse_flags_of_one_model() const {
  const std::string_view lone_flag =
      first_given({{"--grpc-port", grpc_port_.has_value()},
                   {"--role", has_role()},
                   {"--tensor-parallel-size", engine.rank_count() > 1},
                   {"--lora", engine.lora.has_value()},
                   {adapter_flags_.one_given(), !adapter_flags_.one_given().empty()},
                   {"--learn", learn_.has_value()},
                   {"--mmproj", vision_flags_.names_projector()},
                   {"--profiler-config", engine.profiler_config.has_value()}});
  if (lone_flag.empty()) return;
  if (models.empty()) fail<UsageError>("{} is for one model. Name it.", lone_flag);
  fail<UsageError>("{} is for one model, and {} were named. Start a server for each.", lone_flag,
                   models.size());
}

std::vector<worker::PoolMember> ServeFlags::pool() const {
  refuse_flags_of_one_model();
  const std::vector<std::string>& names = names_.empty() ? models : names_;
  if (names.size() != models.size()) {
    fail<UsageError>(
        "--served-model-name has {} for {} models. Give one name for each, in their order.",
        names.size(), models.size());
  }
  std::vector<worker::PoolMember> members;
  for (size_t index = 0; index < models.size(); ++index) {
    if (std::ranges::count(names, names[index]) > 1) {
      fail<UsageError>("two models have the name '{}'. Name each with --served-model-name.",
                       printable(names[index]));
    }
    members.push_back(
        {served_model(models[index], {&names[index], 1}),
         std::ranges::count(pinned_, names[index]) + std::ranges::count(pinned_, models[index]) >
             0});
  }
  for (const std::string& name : pinned_) {
    if (std::ranges::count(names, name) + std::ranges::count(models, name) == 0) {
      fail<UsageError>("--pin is '{}', which is none of the models. Name one, such as '{}'.",
                       printable(name), names.front());
    }
  }
  return members;
}

api::ServedModel ServeFlags::served_model(const std::string& source,
                                          std::span<const std::string> names) const {
  api::ServedModel model;
  model.source = source;
  model.images = vision_flags_.settings();
  model.truncates_inputs = truncates_inputs_;
  for (const std::string& name : names) {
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

EngineOptions ServeFlags::engine_options() const {
  EngineOptions options = engine.options();
  options.max_sequences = kDefaultSequences;
  options.model.takes_adapters = !adapter_flags_.one_given().empty();
  if (options.model.takes_adapters && (grpc_port_ || has_role())) {
    fail<UsageError>(
        "{} cannot go with --grpc-port or --role. Give each such worker its one adapter with "
        "--lora.",
        adapter_flags_.one_given());
  }
  read_count("--max-num-seqs", sequences_, 1, EngineOptions::kMostSequences, options.max_sequences);
  read_count("--max-queued-requests", queued_, 0, kMostQueued, options.max_queue);
  if (cache_dir_ == "") fail<UsageError>("--cache-dir is empty. Name a folder, or leave it out.");
  if (cache_dir_size_ && !cache_dir_) fail<UsageError>("--cache-dir-size needs --cache-dir too.");
  if (cache_dir_) options.cache_dir = *cache_dir_;
  read_size("--cache-dir-size", cache_dir_size_, options.cache_dir_bytes);
  return options;
}

worker::PeerOptions ServeFlags::peer_options() const {
  worker::PeerOptions options;
  if (role_ == "prefill") options.role = worker::Role::prefill;
  if (role_ == "decode") options.role = worker::Role::decode;
  if (peer_key_ && options.role == worker::Role::regular) {
    fail<UsageError>("--peer-key needs --role prefill or --role decode.");
  }
  options.key = read_peer_key(peer_key_);
  if (peer_certificates_) {
    if (role_ != "decode") fail<UsageError>("--ca-cert-path needs --role decode.");
    options.trust.emplace(*peer_certificates_);
  }
  return options;
}

}  // namespace tandem::cli
