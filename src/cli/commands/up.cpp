#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "base/environment.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/fleet_settings.h"
#include "cli/flags/log_flags.h"
#include "fleet/fleet_file.h"
#include "fleet/kubernetes/manifests.h"
#include "fleet/mpirun.h"
#include "fleet/run_fleet.h"
#include "fleet/sizing.h"
#include "fleet/splitting.h"

namespace tandem::cli {
namespace {

namespace fs = std::filesystem;

bool environment_skips_check() {
  std::string word = environment("TANDEM_SKIP_RESOURCE_CHECK").value_or("0");
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (word == "1" || word == "true" || word == "yes") return true;
  if (word != "0" && word != "false" && word != "no") {
    log::warn("TANDEM_SKIP_RESOURCE_CHECK is '{}', so the check is made. Use 1, true or yes.",
              printable(word));
  }
  return false;
}

class Up : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("FLEET", file_, "A fleet file, or - for standard input").required = true;
    flags.add("--profile", profile_, "By default the first, or with a command each in turn",
              "NAME");
    flags.add("--plan", plan_, "Check the file and print its pool; start nothing");
    flags.add("--fetch", fetch_, "With --plan: get the models, and count the memory they need");
    flags.add("--json", json_, "Print the plan or the manifests as JSON");
    flags.add("--skip-resource-check", skip_check_, "Go on though a profile exceeds this machine");
    flags.add("--host", host_, "The gateway's host, in place of the file's", "HOST");
    flags.add("--port", port_, "The gateway's port: 30000 by default, or with a command a free one",
              "N");
    flags.add("--log-dir", log_dir_, "Give each worker a log file here", "DIR");
    log_flags_.declare(flags);
    flags.add("--reload", reload_, "Make the running fleet follow its edited file");
    flags.add("--roll", roll_, "Do that, and replace all its workers with this program");
    flags.add("--emit", emit_, "Print the profile's manifests, or the Helm chart's values", "FORM")
        .choices = {"kubernetes", "helm"};
    flags.add("--values", values_, "More values of that chart, such as node selectors", "FILE");
    flags.add("--name", name_, "Starts their names: by default the file's", "NAME");
    flags.add("--image", image_, "Their image: localhost/tandem:latest by default", "IMAGE");
    flags.add("--cache-size", cache_size_, "The size of their model cache: 50G by default", "SIZE");
    flags.add("--cache-class", cache_class_, "Its storage class: by default the cluster's", "NAME");
    flags.add("--cache-access", cache_access_, "Its access mode: ReadWriteMany by default", "MODE")
        .choices = {"ReadWriteMany", "ReadWriteOnce"};
  }

  std::vector<std::string>* tail() override { return &command_; }

  void run() override {
    check_usage();
    if (reload_ || roll_) {
      print(
          fleet::ask_supervisor(file_, roll_ ? std::optional(fleet::own_program()) : std::nullopt));
      return;
    }
    if (!plan_ && !emit_) log::configure(log_flags_.options());
    fleet::RunOptions options;
    options.profile = profile_;
    options.command = command_;
    if (log_dir_) options.workers.log_dir = fs::absolute(*log_dir_);
    if (values_) values_ = fs::absolute(*values_);
    fleet::Fleet fleet = read_fleet(file_);
    if (!plan_ && !emit_) log::configure(log_options(fleet.gateway));
    // Paths in a fleet file are relative to it.
    if (file_ != "-" && fs::is_regular_file(file_) && !file_.starts_with("/dev/")) {
      options.file = fs::absolute(file_);
      options.command_folder = fs::current_path();
      fs::current_path(options.file.parent_path());
    }
    const fleet::Profile& profile = first_profile(fleet);
    if (emit_) {
      print(fleet::emit_kubernetes(fleet, profile, manifest_options()));
      return;
    }
    const bool may_reload = !plan_ && command_.empty() && !options.file.empty();
    const fleet::Hardware hardware = fleet::find_hardware(std::ranges::any_of(
        fleet.models, [](const fleet::ModelSpec& model) { return model.each.gpus > 0; }));
    options.workers.hardware = hardware;
    fleet::Reading first = prepare(std::move(fleet), hardware.total);
    const fleet::Plan plan = fleet::make_plan(first.fleet);
    if (plan_) {
      print(json_ ? fleet::plan_json(plan) + "\n" : fleet::describe_plan(plan));
      return;
    }
    if (json_)
      options.announce = [&](const std::string& url) { print(fleet::plan_json(plan, url) + "\n"); };
    if (may_reload) {
      options.read_again = [&, file = options.file] {
        if (!fs::is_regular_file(file)) fail("{} is gone. Put it back.", printable(file_, 1000));
        return prepare(read_fleet(file), hardware.total);
      };
    }
    fleet::run_fleet(std::move(first), std::move(options));
  }

 private:
  void check_usage() const {
    if (plan_ && emit_) fail<UsageError>("--plan and --emit each print their own result. Use one.");
    if (fetch_ && !plan_) fail<UsageError>("--fetch needs --plan too.");
    if ((plan_ || emit_) && (!command_.empty() || log_dir_)) {
      fail<UsageError>("--plan and --emit start nothing. Leave out the command and --log-dir.");
    }
    if (!emit_ && (name_ || image_ || values_ || cache_size_ || cache_class_ || cache_access_)) {
      fail<UsageError>(
          "--name, --image, --values and the --cache flags need --emit kubernetes too.");
    }
    if ((reload_ || roll_) &&
        (profile_ || plan_ || json_ || skip_check_ || host_ || port_ || log_dir_ || emit_ ||
         log_flags_.level || log_flags_.format || !command_.empty())) {
      fail<UsageError>("--reload and --roll take only the file. The fleet keeps its other flags.");
    }
    for (const auto& text : {log_dir_, name_, image_, cache_class_, host_}) {
      if (text && (text->empty() || printable(*text, text->size()) != *text)) {
        fail<UsageError>("'{}' cannot be a flag's value. Give plain text.", printable(*text));
      }
    }
    int port = 0;
    read_count("--port", port_, 0, 65535, port);
  }

  [[nodiscard]] fleet::Fleet read_fleet(const fs::path& file) const {
    const bool is_input = file_ == "-";
    const std::string name = is_input ? "standard input" : printable(file_, 1000);
    fleet::Fleet fleet =
        fleet::parse_fleet(plain_text(is_input ? read_standard_input(fleet::kMostFileBytes)
                                               : read_file(file, fleet::kMostFileBytes),
                                      name),
                           name);
    check_settings(fleet, name);
    fleet::check_splitting(fleet, name);
    for (const fleet::ModelSpec& model : fleet.models) check_gpus(model);
    for (const auto& [flag, value] : {std::pair{"--host", host_},
                                      {"--log-level", log_flags_.level},
                                      {"--log-format", log_flags_.format}}) {
      if (value) fleet::put_setting(fleet.gateway, flag, *value);
    }
    inherit_settings(fleet);
    // With a command, take a free port by default, so that concurrent runs do not collide.
    if (port_ || (!command_.empty() && !find_setting(fleet.gateway, "--port"))) {
      fleet::put_setting(fleet.gateway, "--port", std::to_string(port_.value_or(0)));
    }
    return fleet;
  }

  // Checks the fleet against the machine. Unless it is only planned, this fetches its models.
  [[nodiscard]] fleet::Reading prepare(fleet::Fleet fleet, const fleet::Resources& machine) const {
    const bool checks = !skip_check_ && !environment_skips_check();
    if (checks) fleet::check_resources(fleet, machine);
    if (checks || !plan_) {
      for_each_model_in_use(fleet, [](const fleet::ModelSpec& model) {
        if (model.tp > 1) fleet::require_mpirun();
      });
    }
    fleet::Reading reading;
    reading.log = log_options(fleet.gateway);
    if (!plan_) reading.gateway = gateway_options(fleet.gateway);
    if (!plan_ || fetch_) size_models(fleet, machine.memory);
    if (checks) fleet::check_resources(fleet, machine);
    reading.fleet = std::move(fleet);
    return reading;
  }

  [[nodiscard]] const fleet::Profile& first_profile(const fleet::Fleet& fleet) const {
    try {
      return profile_ ? fleet.profile(*profile_) : fleet.profiles.front();
    } catch (const RequestError& error) {
      fail<UsageError>("{}", error.what());
    }
  }

  static void check_gpus(const fleet::ModelSpec& model) {
    if (model.runs_on_gpu() && model.each.gpus == 0) {
      fail("the model '{}', on line {}, has the CUDA pack and would see no GPU. Add 'gpus = 1'.",
           model.name, model.line);
    }
    if (!model.runs_on_gpu() && model.each.gpus > 0) {
      log::warn(R"(the model '{}' is given GPUs, but runs on the CPU. Add 'pack = "cuda"'.)",
                model.name);
    }
  }

  // An error from `visit` gets the model's name and line.
  static void for_each_model_in_use(fleet::Fleet& fleet, const auto& visit) {
    const fleet::Plan plan = fleet::make_plan(fleet);
    for (fleet::ModelSpec& model : fleet.models) {
      try {
        const auto has_it = [&](const auto& worker) { return worker.kind.runs(model); };
        if (std::ranges::any_of(plan.workers, has_it)) visit(model);
      } catch (const Error& error) {
        fail("the model '{}', on line {}: {}", model.name, model.line, error.what());
      }
    }
  }

  static void size_models(fleet::Fleet& fleet, uint64_t machine_memory) {
    const fleet::Plan plan = fleet::make_plan(fleet);
    for_each_model_in_use(fleet, [&](fleet::ModelSpec& model) {
      size_model(model, worker_options(model), plan, machine_memory);
    });
  }

  [[nodiscard]] fleet::ManifestOptions manifest_options() const {
    fleet::ManifestOptions options;
    options.json = json_;
    options.only_values = emit_ == "helm";
    options.values = values_;
    options.name = name_.value_or(file_ == "-" ? "tandem" : fs::path(file_).stem().string());
    options.image = image_;
    options.cache_class = cache_class_;
    options.cache_access = cache_access_;
    if (cache_size_) read_size("--cache-size", cache_size_, options.cache_bytes.emplace());
    return options;
  }

  std::string file_;
  std::optional<std::string> profile_;
  bool plan_ = false;
  bool fetch_ = false;
  bool json_ = false;
  bool skip_check_ = false;
  std::optional<std::string> host_;
  std::optional<int64_t> port_;
  std::optional<std::string> log_dir_;
  std::optional<std::string> emit_;
  std::optional<std::string> values_;
  LogFlags log_flags_;
  bool reload_ = false;
  bool roll_ = false;
  std::optional<std::string> name_;
  std::optional<std::string> image_;
  std::optional<std::string> cache_size_;
  std::optional<std::string> cache_class_;
  std::optional<std::string> cache_access_;
  std::vector<std::string> command_;
};

const Registration<Up> kUp("up",
                           "Plan, start and supervise a pool; run a command against it after --");

}  // namespace
}  // namespace tandem::cli
