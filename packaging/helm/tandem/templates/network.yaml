{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tandem.metadata" (dict "root" . "name" "gateway") }}
spec:
  podSelector:
    matchLabels: {{- include "tandem.labels" . | nindent 6 }}
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress]
  ingress:
  - from: {{ toJson $policy.clients }}
    ports:
    - port: http
  {{- /* An empty list of scrapers must not open the clients' port to everyone. */}}
  {{- if or .Values.gateway.metricsPort $policy.scrapers }}
  - from: {{ toJson $policy.scrapers }}
    ports:
    - port: {{ if .Values.gateway.metricsPort }}metrics{{ else }}http{{ end }}
  {{- end }}
{{- /* Open MPI uses arbitrary ports, so the fleet's own pods may reach any. */}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tandem.metadata" (dict "root" . "name" "workers") }}
spec:
  podSelector:
    matchLabels: {{- include "tandem.labels" . | nindent 6 }}
    matchExpressions:
    - key: app.kubernetes.io/component
      operator: NotIn
      values: [gateway]
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector:
        matchLabels: {{- include "tandem.labels" . | nindent 10 }}
  - from: {{ toJson $policy.scrapers }}
    ports:
    - port: http
{{- end }}
