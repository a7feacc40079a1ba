{{- $gateway := .Values.gateway }}
{{- $pod := include "tandem.merge" (dict "defaults" .Values.pods "own" $gateway.pod "path" "gateway.pod") | fromJson }}
{{- $shared := dict "root" . "pod" $pod }}
{{- $metadata := include "tandem.metadata" (dict "root" . "name" "gateway") }}
{{- $labels := printf "%s\napp.kubernetes.io/component: gateway" (include "tandem.labels" .) }}
{{- $workers := include "tandem.workers" . | fromJson }}
{{- $splits := false }}
{{- range $workers }}{{ $splits = or $splits (ne .role "regular") }}{{ end }}
{{- $needsKey := $gateway.requireKey }}
{{- range $gateway.args }}{{ $needsKey = and $needsKey (not (hasPrefix "--api-key-file" (toString .))) }}{{ end }}
{{- include "tandem.checkHistory" $gateway.history }}
{{- if and (gt (int $gateway.replicas) 1) (not $gateway.history) }}
{{- fail "several gateways need one history. Set gateway.history to postgresql://USER@HOST/DATABASE, or to memory if no client stores a response." }}
{{- end }}
{{- if or (gt 1 (int $gateway.port)) (gt (int $gateway.port) 65535) }}
{{- fail (printf "a Service cannot reach port %v. Give the gateway another." $gateway.port) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  replicas: {{ int $gateway.replicas }}
  selector:
    matchLabels: {{- nindent 6 $labels }}
  template:
    metadata:
      labels: {{- nindent 8 $labels }}
      {{- with $pod.annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec: {{- include "tandem.pod" $shared | nindent 6 }}
      serviceAccountName: {{ printf "%s-gateway" .Release.Name | toJson }}
      automountServiceAccountToken: true
      terminationGracePeriodSeconds: {{ add (int $gateway.shutdownSeconds) 15 }}
      containers:
      - name: gateway
        {{- include "tandem.container" $shared | nindent 8 }}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        {{- include "tandem.secret" (dict "root" . "variable" "TANDEM_API_KEY" "key" "api-key" "required" $needsKey) | nindent 8 }}
        {{- include "tandem.secret" (dict "root" . "variable" "TANDEM_ADMIN_API_KEY" "key" "admin-api-key") | nindent 8 }}
        {{- include "tandem.secret" (dict "root" . "variable" "TANDEM_POD_API_KEY" "key" "worker-api-key" "required" $workers) | nindent 8 }}
        {{- if and $gateway.history (ne $gateway.history "memory") }}
        {{- include "tandem.secret" (dict "root" . "variable" "PGPASSWORD" "key" "postgres-password") | nindent 8 }}
        {{- end }}
        {{- if $gateway.externalKey }}
        {{- include "tandem.secret" (dict "root" . "variable" "TANDEM_WORKER_API_KEY" "key" $gateway.externalKey "required" true) | nindent 8 }}
        {{- end }}
        {{- if $splits }}
        {{- include "tandem.secret" (dict "root" . "variable" "TANDEM_PEER_KEY" "key" "peer-key" "required" true) | nindent 8 }}
        {{- end }}
        args:
        - gateway
        {{- range $gateway.args }}
        {{ include "tandem.argument" . }}
        {{- end }}
        {{- with $gateway.history }}
        {{ include "tandem.argument" (printf "--history=%s" .) }}
        {{- end }}
        - --host=0.0.0.0
        - --port={{ int $gateway.port }}
        {{- with $gateway.metricsPort }}
        - --prometheus-port={{ int . }}
        {{- end }}
        - --shutdown-timeout={{ int $gateway.shutdownSeconds }}
        - --service-discovery
        - --service-discovery-port=8000
        - --service-discovery-namespace=$(POD_NAMESPACE)
        {{- range ternary (list "regular" "prefill" "decode") (list "regular") $splits }}
        {{- $flag := ternary "selector" (printf "%s-selector" .) (eq . "regular") }}
        - --{{ $flag }}=app.kubernetes.io/instance={{ $.Release.Name }}
        - --{{ $flag }}=app.kubernetes.io/component={{ . }}
        {{- end }}
        ports:
        - name: http
          containerPort: {{ int $gateway.port }}
        {{- with $gateway.metricsPort }}
        - name: metrics
          containerPort: {{ int . }}
        {{- end }}
        resources: {{ toJson $gateway.resources }}
        readinessProbe: {{- include "tandem.probe" (dict "path" "/readiness" "period" 2 "failures" 2 "tls" $gateway.tls) | nindent 10 }}
        livenessProbe: {{- include "tandem.probe" (dict "path" "/liveness" "period" 10 "failures" 3 "tls" $gateway.tls) | nindent 10 }}
        {{- /* Requests keep arriving until the Service learns that the pod is stopping. */}}
        lifecycle:
          preStop:
            exec:
              command: [sleep, "5"]
---
apiVersion: v1
kind: Service
{{ $metadata }}
  {{- with $gateway.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ toJson $gateway.service.type }}
  selector: {{- nindent 4 $labels }}
  ports:
  - name: http
    port: {{ int $gateway.port }}
    targetPort: http
{{- include "tandem.budget" (dict "root" . "name" "gateway" "labels" $labels) }}

{{- /* This one is headless, so that no load balancer publishes the port of the metrics. */}}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
{{ include "tandem.metadata" (dict "root" . "name" "gateway-metrics") }}
    tandem/scrape: gateway
spec:
  clusterIP: None
  selector: {{- nindent 4 $labels }}
  ports:
  - name: {{ if and $gateway.tls (not $gateway.metricsPort) }}https{{ else }}http{{ end }}
    port: {{ default $gateway.port $gateway.metricsPort | int }}
{{- end }}
