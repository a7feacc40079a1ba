#include "fleet/kubernetes.h"

#include <fmt/format.h>
#include <yaml-cpp/emitter.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "base/hashing.h"
#include "fleet/plan.h"
#include "fleet/portability.h"
#include "gateway/discovery/pods.h"

namespace tandem::fleet {
namespace {

using Json = nlohmann::ordered_json;
using Words = std::vector<std::string>;

constexpr int kWorkerPort = 8000;
constexpr int kGrpcPort = 9000;
constexpr int kGatewayPort = 30000;
constexpr int kSshPort = 2222;  // packaging/tandem-pod uses the same port.
constexpr int kUser = 65532;    // The Containerfile uses the same id.
constexpr const char* kInstanceLabel = "app.kubernetes.io/instance";
constexpr const char* kComponentLabel = "app.kubernetes.io/component";

// Every string value is quoted, because Kubernetes reads YAML 1.1, in which a plain `on`, `1e3` or
// `0123` is not a string. Keys are our own, and need no quotes.
void write_yaml(const Json& value, YAML::Emitter& out) {
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, member] : value.items()) write_yaml(member, out << key);
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const Json& item : value) write_yaml(item, out);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();
  } else {
    out << value.dump();
  }
}

std::string to_yaml(const Json& value) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeNonAscii);  // YAML 1.1 reads U+2028 and others as line breaks.
  write_yaml(value, out);
  return std::string(out.c_str()) + '\n';
}

std::string short_hash(std::string_view text) {
  return fmt::format("{:06x}", checksum(bytes_of(text)) & 0xffffff);
}

// Turns a text into part of a DNS label. Different texts give different labels.
std::string label_for(const std::string& text) {
  constexpr size_t kMostBytes = 20;
  std::string label;
  for (const unsigned char c : text.substr(0, kMostBytes)) {
    const bool fits = label.empty() ? std::isalpha(c) != 0 : std::isalnum(c) != 0;
    if (fits || !label.empty()) label += fits ? static_cast<char>(std::tolower(c)) : '-';
  }
  if (label == text && !label.ends_with('-')) return label;
  return (label.empty() ? "x" : label.substr(0, kMostBytes - 7)) + "-" + short_hash(text);
}

// Shortens a name that has more than `most` bytes. Different names stay different.
std::string shortened(const std::string& name, size_t most) {
  return name.size() <= most ? name : name.substr(0, most - 7) + "-" + short_hash(name);
}

Json list_of(Json item) { return Json::array({std::move(item)}); }

// Escapes the arguments, in which Kubernetes would otherwise expand $(NAME).
Words verbatim(Words words) {
  for (std::string& word : words) {
    for (size_t at = 0; (at = word.find('$', at)) != std::string::npos; at += 2)
      word.insert(at, "$");
  }
  return words;
}

double seconds_in(const Settings& settings, double usual) {
  const Setting* timeout = find_setting(settings, "--shutdown-timeout");
  return timeout != nullptr ? std::stod(timeout->values.front()) : usual;
}

void allow_shutdown(Json& pod, double seconds) {
  pod["spec"]["terminationGracePeriodSeconds"] = static_cast<int64_t>(seconds) + 15;
}

Json probe(const char* path, int period, int failures, bool tls = false) {
  return {{"httpGet", {{"path", path}, {"port", "http"}, {"scheme", tls ? "HTTPS" : "HTTP"}}},
          {"periodSeconds", period},
          {"timeoutSeconds", 5},
          {"failureThreshold", failures}};
}

// Equal requests and limits let the kubelet give a pod whole cores.
Json resources_for(const Resources& each) {
  Json amounts = Json::object();
  if (each.cores > 0) amounts["cpu"] = std::to_string(each.cores);
  if (each.memory > 0) amounts["memory"] = fmt::format("{}Mi", ((each.memory - 1) >> 20) + 1);
  if (each.gpus > 0) amounts["nvidia.com/gpu"] = std::to_string(each.gpus);
  return {{"requests", amounts}, {"limits", amounts}};
}

std::string outside_key_variable(const Profile& profile) {
  std::set<std::string> variables;
  for (const OutsideServer& server : profile.outside) variables.insert(server.key_variable);
  if (variables.size() > 1) {
    fail(
        "on Kubernetes a profile's outside servers share one key. Give those of '{}' the same "
        "api_key_env.",
        profile.name);
  }
  return variables.empty() ? "" : *variables.begin();
}

class Manifests {
 public:
  Manifests(const Fleet& fleet, const Profile& profile, const ManifestOptions& options)
      : fleet_(fleet), profile_(profile), options_(options), name_(label_for(options.name)) {
    const Plan plan = make_plan(fleet);
    splits_ = std::ranges::any_of(plan.workers, [](const PlannedWorker& worker) {
      return worker.kind.role != Role::regular;
    });
    has_ranks_ = std::ranges::any_of(
        plan.workers, [](const PlannedWorker& worker) { return worker.kind.tp > 1; });
    add_access();
    add_cache(plan);
    for (const PlannedWorker& worker : plan.workers) {
      if (worker.index == 0) add_workers(worker.kind);
    }
    add_gateway();
  }

  [[nodiscard]] std::string text() const {
    if (options_.json) {
      return Json{{"apiVersion", "v1"}, {"kind", "List"}, {"items", objects_}}.dump() + "\n";
    }
    std::string text;
    if (splits_) {
      text = fmt::format(
          "# Prefill and decode workers need a key, once:\n#   kubectl create secret generic "
          "{}-keys --from-literal=peer-key=\"$(openssl rand -hex 32)\"\n",
          name_);
    }
    if (has_ranks_) {
      text += fmt::format(
          "# Workers with a tp above 1 need the LeaderWorkerSet operator, and an ssh-key in the "
          "Secret {}-keys.\n# See docs/guides/kubernetes.md.\n",
          name_);
    }
    for (const Json& object : objects_) text += "---\n" + to_yaml(object);
    return text;
  }

 private:
  [[nodiscard]] Json labels(std::string_view component = "") const {
    Json labels{{"app.kubernetes.io/name", "tandem"}, {kInstanceLabel, name_}};
    if (!component.empty()) labels[kComponentLabel] = component;
    return labels;
  }

  void add(const char* version, const char* kind, const std::string& suffix, const Json& rest) {
    objects_.push_back({{"apiVersion", version},
                        {"kind", kind},
                        {"metadata", {{"name", name_ + "-" + suffix}, {"labels", labels()}}}});
    objects_.back().update(rest);
  }

  [[nodiscard]] Json secret(const char* variable, const char* key, bool optional = true) const {
    const Json place{{"name", name_ + "-keys"}, {"key", key}, {"optional", optional}};
    return {{"name", variable}, {"valueFrom", {{"secretKeyRef", place}}}};
  }

  void add_database_password(const Settings& settings, Json& box) const {
    const Setting* history = find_setting(settings, "--history");
    if (history == nullptr || history->values.front() == "memory") return;
    box["env"].push_back(secret("PGPASSWORD", "postgres-password"));
  }

  [[nodiscard]] Json container(const std::string& name, const Words& words) const {
    return {{"name", name},
            {"image", options_.image},
            {"imagePullPolicy", "IfNotPresent"},
            {"args", verbatim(words)},
            {"env", Json::array()},
            {"volumeMounts", list_of({{"name", "tmp"}, {"mountPath", "/tmp"}})},
            {"securityContext",
             {{"allowPrivilegeEscalation", false},
              {"readOnlyRootFilesystem", true},
              {"capabilities", {{"drop", list_of("ALL")}}}}}};
  }

  [[nodiscard]] Json container_with_cache(const std::string& name, const Words& words) const {
    Json box = container(name, words);
    box["env"].push_back({{"name", "HF_HOME"}, {"value", "/cache/huggingface"}});
    box["env"].push_back(secret("HF_TOKEN", "hf-token"));
    box["volumeMounts"].push_back({{"name", "cache"}, {"mountPath", "/cache"}});
    return box;
  }

  [[nodiscard]] Json pod(const Json& pod_labels, const Json& containers, bool with_cache) const {
    Json volumes = list_of({{"name", "tmp"}, {"emptyDir", Json::object()}});
    if (with_cache) {
      volumes.push_back(
          {{"name", "cache"}, {"persistentVolumeClaim", {{"claimName", name_ + "-cache"}}}});
    }
    return {{"metadata", {{"labels", pod_labels}}},
            {"spec",
             {{"automountServiceAccountToken", false},
              {"enableServiceLinks", false},
              {"securityContext",
               {{"runAsNonRoot", true},
                {"runAsUser", kUser},
                {"fsGroup", kUser},
                {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
              {"containers", containers},
              {"volumes", volumes}}}};
  }

  void add_deployment(const std::string& suffix, int replicas, Json pod, double shutdown_seconds) {
    allow_shutdown(pod, shutdown_seconds);
    add("apps/v1", "Deployment", suffix,
        {{"spec",
          {{"replicas", replicas},
           {"selector", {{"matchLabels", pod["metadata"]["labels"]}}},
           {"template", pod}}}});
  }

  void add_access() {
    const char* version = "rbac.authorization.k8s.io/v1";
    const std::string account = name_ + "-gateway";
    add("v1", "ServiceAccount", "gateway", Json::object());
    add(version, "Role", "gateway",
        {{"rules", list_of({{"apiGroups", list_of("")},
                            {"resources", list_of("pods")},
                            {"verbs", Words{"list", "watch"}}})}});
    add(version, "RoleBinding", "gateway",
        {{"subjects", list_of({{"kind", "ServiceAccount"}, {"name", account}})},
         {"roleRef",
          {{"apiGroup", "rbac.authorization.k8s.io"}, {"kind", "Role"}, {"name", account}}}});
  }

  void add_cache(const Plan& plan) {
    if (plan.workers.empty()) return;
    const Json size{{"storage", fmt::format("{}Mi", ((options_.cache_bytes - 1) >> 20) + 1)}};
    add("v1", "PersistentVolumeClaim", "cache",
        {{"spec",
          {{"accessModes", list_of(options_.cache_access)}, {"resources", {{"requests", size}}}}}});
    if (options_.cache_class) objects_.back()["spec"]["storageClassName"] = *options_.cache_class;
    std::set<std::string> sources;
    Json pulls = Json::array();
    for (const PlannedWorker& worker : plan.workers) {
      const std::string& source = fleet_.model(worker.kind).source;
      if (is_path(source) || !sources.insert(source).second) continue;
      pulls.push_back(container_with_cache(label_for(worker.kind.model), {"pull", source}));
    }
    for (const PlannedWorker& worker : plan.workers) {
      const Setting* vae = find_setting(fleet_.model(worker.kind).settings, "--vae");
      if (vae == nullptr || is_path(vae->values[0]) || !sources.insert(vae->values[0]).second)
        continue;
      pulls.push_back(
          container_with_cache(label_for("vae-" + worker.kind.model), {"pull", vae->values[0]}));
    }
    if (pulls.empty()) return;
    Json puller = pod(labels("pull"), pulls, true);
    puller["spec"]["restartPolicy"] = "OnFailure";
    // A Job is immutable, so its name includes a hash of its content.
    add("batch/v1", "Job", "pull-" + short_hash(puller.dump()), {{"spec", {{"template", puller}}}});
  }

  void add_workers(const WorkerKind& kind) {
    const ModelSpec& model = fleet_.model(kind);
    Words words = serve_words(model, kind.role);
    words.insert(words.end(), {"--host=0.0.0.0", fmt::format("--port={}", kWorkerPort)});
    if (kind.mode == Mode::grpc) words.push_back(fmt::format("--grpc-port={}", kGrpcPort));
    Json box = container_with_cache("worker", words);
    box["env"].push_back(secret("TANDEM_API_KEY", "worker-api-key"));
    add_database_password(model.settings, box);
    if (kind.role != Role::regular)
      box["env"].push_back(secret("TANDEM_PEER_KEY", "peer-key", false));
    box["ports"] = list_of({{"name", "http"}, {"containerPort", kWorkerPort}});
    if (kind.mode == Mode::grpc)
      box["ports"].push_back({{"name", "grpc"}, {"containerPort", kGrpcPort}});
    box["resources"] = resources_for(model.each);
    box["startupProbe"] = probe("/health", 2, 3600);  // It may have to download the model.
    box["readinessProbe"] = probe("/health", 5, 2);
    box["livenessProbe"] = probe("/health", 10, 3);

    Json own = labels(role_name(kind.role));
    own["tandem/model"] = label_for(kind.model);
    own["tandem/mode"] = mode_name(kind.mode);
    Json worker = pod(own, list_of(box), true);
    if (kind.mode == Mode::grpc) {
      worker["metadata"]["annotations"] = {{gateway::kProtocolAnnotation, "grpc"},
                                           {gateway::kPortsAnnotation, std::to_string(kGrpcPort)}};
    }
    const std::string suffix =
        fmt::format("{}-{}-{}", label_for(kind.model), mode_name(kind.mode), role_name(kind.role));
    if (kind.tp > 1) {
      add_rank_groups(fmt::format("{}-tp{}", suffix, kind.tp), kind, worker);
      return;
    }
    add_deployment(suffix, profile_.count_of(kind), worker, seconds_in(model.settings, 25));
    // A headless Service gives each pod a DNS record, for scraping its metrics.
    add("v1", "Service", suffix,
        {{"spec",
          {{"clusterIP", "None"},
           {"selector", own},
           {"ports", list_of({{"name", "http"}, {"port", kWorkerPort}})}}}});
  }

  // Each worker is a group with a pod for each rank. The leader is the pod that a lone worker would
  // have, so the gateway finds it in the same way. The operator adds the headless Service.
  void add_rank_groups(const std::string& suffix, const WorkerKind& kind, Json leader) {
    // The operator adds a group's number and a hash to the name, within the 63 bytes of a label.
    constexpr size_t kMostNameBytes = 47;
    allow_shutdown(leader, seconds_in(fleet_.model(kind).settings, 25));
    Json& box = leader["spec"]["containers"][0];
    box["command"] = Words{"tandem-pod", "lead"};
    box["env"].push_back(secret("TANDEM_SSH_KEY", "ssh-key", false));

    Json follower = leader;
    follower["metadata"].erase("annotations");
    follower["metadata"]["labels"][kComponentLabel] = "rank";
    Json& other = follower["spec"]["containers"][0];
    other["command"] = Words{"tandem-pod", "follow"};
    other["ports"] = list_of({{"name", "ssh"}, {"containerPort", kSshPort}});
    for (const char* key : {"args", "startupProbe", "readinessProbe", "livenessProbe"})
      other.erase(key);

    add("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
        shortened(suffix, kMostNameBytes - name_.size() - 1),
        {{"spec",
          {{"replicas", profile_.count_of(kind)},
           {"startupPolicy", "LeaderCreated"},  // The leader is not ready without the others.
           {"leaderWorkerTemplate",
            {{"size", kind.tp},
             {"restartPolicy", "RecreateGroupOnPodRestart"},
             {"leaderTemplate", leader},
             {"workerTemplate", follower}}}}}});
  }

  [[nodiscard]] Words gateway_words() const {
    Settings settings = fleet_.gateway;
    put_setting(settings, "--host", "0.0.0.0");
    settings.push_back({"--service-discovery", {}});
    settings.push_back({"--service-discovery-port", {std::to_string(kWorkerPort)}});
    for (const Role role : {Role::regular, Role::prefill, Role::decode}) {
      if (role != Role::regular && !splits_) continue;
      settings.push_back(
          {role == Role::regular ? "--selector" : fmt::format("--{}-selector", role_name(role)),
           {fmt::format("{}={}", kInstanceLabel, name_),
            fmt::format("{}={}", kComponentLabel, role_name(role))}});
    }
    if (!profile_.outside.empty()) put_setting(settings, "--backend", "openai");
    for (const OutsideServer& server : profile_.outside) {
      settings.push_back({"--worker-urls", {server.url}});
    }
    Words words = words_of(settings);
    words.insert(words.begin(), "gateway");
    return words;
  }

  void add_gateway() {
    const Setting* given_port = find_setting(fleet_.gateway, "--port");
    const int64_t port =
        given_port != nullptr ? std::stoll(given_port->values.front()) : kGatewayPort;
    const bool tls = find_setting(fleet_.gateway, "--ssl-certfile") != nullptr;
    Json box = container("gateway", gateway_words());
    box["args"].push_back("--service-discovery-namespace=$(POD_NAMESPACE)");
    box["env"] = {{{"name", "POD_NAMESPACE"},
                   {"valueFrom", {{"fieldRef", {{"fieldPath", "metadata.namespace"}}}}}},
                  secret("TANDEM_API_KEY", "api-key"),
                  secret("TANDEM_ADMIN_API_KEY", "admin-api-key"),
                  secret("TANDEM_POD_API_KEY", "worker-api-key")};
    add_database_password(fleet_.gateway, box);
    if (const std::string key = outside_key_variable(profile_); !key.empty()) {
      box["env"].push_back(secret("TANDEM_WORKER_API_KEY", key.c_str(), false));
    }
    if (splits_) box["env"].push_back(secret("TANDEM_PEER_KEY", "peer-key", false));
    box["ports"] = list_of({{"name", "http"}, {"containerPort", port}});
    if (port < 1 || port > 65535)
      fail("a Service cannot reach port {}. Give the gateway another.", port);
    box["resources"] = {{"requests", {{"cpu", "250m"}, {"memory", "256Mi"}}}};
    box["readinessProbe"] = probe("/readiness", 2, 2, tls);
    box["livenessProbe"] = probe("/liveness", 10, 3, tls);
    // Requests keep arriving until the Service learns that the pod is stopping.
    box["lifecycle"] = {{"preStop", {{"exec", {{"command", Words{"sleep", "5"}}}}}}};

    Json router = pod(labels("gateway"), list_of(box), false);
    router["spec"]["serviceAccountName"] = name_ + "-gateway";
    router["spec"]["automountServiceAccountToken"] = true;
    add_deployment("gateway", 1, router, seconds_in(fleet_.gateway, 180));
    add("v1", "Service", "gateway",
        {{"spec",
          {{"selector", labels("gateway")},
           {"ports", list_of({{"name", "http"}, {"port", port}, {"targetPort", "http"}})}}}});
  }

  const Fleet& fleet_;
  const Profile& profile_;
  const ManifestOptions& options_;
  std::string name_;
  bool splits_ = false;
  bool has_ranks_ = false;
  Json objects_ = Json::array();
};

}  // namespace

std::string emit_kubernetes(const Fleet& fleet, const Profile& profile,
                            const ManifestOptions& options) {
  check_portable(fleet);
  return Manifests(fleet, profile, options).text();
}

}  // namespace tandem::fleet
