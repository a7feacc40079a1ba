#include "fleet/kubernetes/chart.h"

#include "serving/embed.h"

TANDEM_EMBED_PATH(tandem_chart_values, TANDEM_CHART_FOLDER "/values.yaml");
TANDEM_EMBED_PATH(tandem_chart_alerts, TANDEM_CHART_FOLDER "/files/alerts.yaml");
TANDEM_EMBED_PATH(tandem_chart_dashboard, TANDEM_CHART_FOLDER "/files/dashboard.json");
TANDEM_EMBED_PATH(tandem_chart_helpers, TANDEM_CHART_FOLDER "/templates/_helpers.tpl");
TANDEM_EMBED_PATH(tandem_chart_access, TANDEM_CHART_FOLDER "/templates/access.yaml");
TANDEM_EMBED_PATH(tandem_chart_cache, TANDEM_CHART_FOLDER "/templates/cache.yaml");
TANDEM_EMBED_PATH(tandem_chart_workers, TANDEM_CHART_FOLDER "/templates/workers.yaml");
TANDEM_EMBED_PATH(tandem_chart_gateway, TANDEM_CHART_FOLDER "/templates/gateway.yaml");
TANDEM_EMBED_PATH(tandem_chart_network, TANDEM_CHART_FOLDER "/templates/network.yaml");
TANDEM_EMBED_PATH(tandem_chart_monitoring, TANDEM_CHART_FOLDER "/templates/monitoring.yaml");

namespace tandem::fleet {

// The template of the Secret is left out, since only Helm can look up the keys that it made before.
std::span<const ChartFile> chart_files() {
  static constexpr ChartFile kFiles[]{{"values.yaml", tandem_chart_values},
                                      {"files/alerts.yaml", tandem_chart_alerts},
                                      {"files/dashboard.json", tandem_chart_dashboard},
                                      {"templates/_helpers.tpl", tandem_chart_helpers},
                                      {"templates/access.yaml", tandem_chart_access},
                                      {"templates/cache.yaml", tandem_chart_cache},
                                      {"templates/workers.yaml", tandem_chart_workers},
                                      {"templates/gateway.yaml", tandem_chart_gateway},
                                      {"templates/network.yaml", tandem_chart_network},
                                      {"templates/monitoring.yaml", tandem_chart_monitoring}};
  return kFiles;
}

}  // namespace tandem::fleet
