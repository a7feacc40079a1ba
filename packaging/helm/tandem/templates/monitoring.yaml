{{- define "tandem.monitored" -}}
{{ include "tandem.metadata" . }}
    {{- range $key, $value := .root.Values.monitoring.labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
{{- end -}}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tandem.monitored" (dict "root" . "name" "fleet") }}
spec:
  selector:
    matchLabels: {{- include "tandem.labels" . | nindent 6 }}
    matchExpressions:
    - key: tandem/scrape
      operator: Exists
  endpoints:
  - port: http
    interval: 15s
  {{- if and .Values.gateway.tls (not .Values.gateway.metricsPort) }}
  {{- /* A certificate names the gateway's public host, and a scrape goes to a pod's address. */}}
  - port: https
    interval: 15s
    scheme: https
    tlsConfig:
      insecureSkipVerify: true
  {{- end }}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tandem.monitored" (dict "root" . "name" "alerts") }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tandem.metadata" (dict "root" . "name" "dashboard") }}
    grafana_dashboard: "1"
data:
  tandem.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
