{{- define "tandem.workerLabels" -}}
{{ include "tandem.labels" .root }}
app.kubernetes.io/component: {{ if .follows }}rank{{ else }}{{ .worker.role }}{{ end }}
tandem/model: {{ toJson .worker.label }}
tandem/mode: {{ .worker.mode }}
{{- end -}}

{{- /* The pod of a worker. With .follows, it is that of a later rank, which the first one starts. */ -}}
{{- define "tandem.worker" -}}
{{- $worker := .worker }}
{{- $shared := dict "root" .root "pod" $worker.pod "cache" true }}
{{- $splits := gt (int $worker.tp) 1 }}
{{- $grpc := eq $worker.mode "grpc" }}
{{- $annotations := deepCopy $worker.pod.annotations }}
{{- if and $grpc (not .follows) }}
{{- $annotations = set $annotations "tandem/protocol" "grpc" }}
{{- $annotations = set $annotations "smg.ai/worker-ports" "9000" }}
{{- end }}
{{- $amounts := dict }}
{{- with $worker.cores }}{{ $amounts = set $amounts "cpu" (toString .) }}{{ end }}
{{- with $worker.memory }}{{ $amounts = set $amounts "memory" . }}{{ end }}
{{- with $worker.gpus }}{{ $amounts = set $amounts "nvidia.com/gpu" (toString .) }}{{ end -}}
metadata:
  labels: {{- include "tandem.workerLabels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec: {{- include "tandem.pod" $shared | nindent 2 }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: {{ add (int $worker.shutdownSeconds) 15 }}
  containers:
  - name: worker
    {{- include "tandem.container" $shared | nindent 4 }}
    {{- include "tandem.secret" (dict "root" .root "variable" "TANDEM_API_KEY" "key" "worker-api-key" "required" true) | nindent 4 }}
    {{- if ne $worker.history "memory" }}
    {{- include "tandem.secret" (dict "root" .root "variable" "PGPASSWORD" "key" "postgres-password") | nindent 4 }}
    {{- end }}
    {{- if ne $worker.role "regular" }}
    {{- include "tandem.secret" (dict "root" .root "variable" "TANDEM_PEER_KEY" "key" "peer-key" "required" true) | nindent 4 }}
    {{- end }}
    {{- if $splits }}
    {{- include "tandem.secret" (dict "root" .root "variable" "TANDEM_SSH_KEY" "key" "ssh-key" "required" true) | nindent 4 }}
    command: [tandem-pod, {{ if .follows }}follow{{ else }}lead{{ end }}]
    {{- end }}
    {{- /* Equal requests and limits let the kubelet give a pod whole cores. */}}
    resources:
      requests: {{ toJson $amounts }}
      limits: {{ toJson $amounts }}
    {{- if .follows }}
    {{- /* packaging/tandem-pod uses the same port. */}}
    ports:
    - name: ssh
      containerPort: 2222
    {{- else }}
    args:
    - serve
    {{ include "tandem.argument" $worker.source }}
    {{- range $worker.args }}
    {{ include "tandem.argument" . }}
    {{- end }}
    {{- range $worker.names }}
    {{ include "tandem.argument" (printf "--served-model-name=%v" .) }}
    {{- end }}
    {{ include "tandem.argument" (printf "--history=%s" $worker.history) }}
    - --shutdown-timeout={{ int $worker.shutdownSeconds }}
    {{- with default $worker.cores $worker.threads }}
    - --threads={{ int . }}
    {{- end }}
    {{- if $splits }}
    - --tensor-parallel-size={{ int $worker.tp }}
    {{- end }}
    {{- if ne $worker.role "regular" }}
    - --role={{ $worker.role }}
    {{- end }}
    - --host=0.0.0.0
    - --port=8000
    {{- if $grpc }}
    - --grpc-port=9000
    {{- end }}
    ports:
    - name: http
      containerPort: 8000
    {{- if $grpc }}
    - name: grpc
      containerPort: 9000
    {{- end }}
    {{- /* It may have to download the model. */}}
    startupProbe: {{- include "tandem.probe" (dict "path" "/health" "period" 2 "failures" 3600) | nindent 6 }}
    readinessProbe: {{- include "tandem.probe" (dict "path" "/health" "period" 5 "failures" 2) | nindent 6 }}
    livenessProbe: {{- include "tandem.probe" (dict "path" "/health" "period" 10 "failures" 3) | nindent 6 }}
    {{- end }}
{{- end -}}

{{- range $name, $worker := include "tandem.workers" . | fromJson }}
{{- $own := dict "root" $ "name" $name "worker" $worker }}
{{- $labels := include "tandem.workerLabels" $own }}
{{- $fullName := printf "%s-%s" $.Release.Name $name }}
{{- $splits := gt (int $worker.tp) 1 }}
{{- $version := ternary "leaderworkerset.x-k8s.io/v1" "apps/v1" $splits }}
{{- $kind := ternary "LeaderWorkerSet" "Deployment" $splits }}
{{- $scales := and $worker.replicas (gt (int $worker.maxReplicas) (int $worker.replicas)) }}
{{- /* The operator adds a group's number and a hash to the name, within the 63 bytes of a label. */}}
{{- if gt (len $fullName) (ternary 47 63 $splits) }}
{{- fail (printf "the name %s is too long. Shorten the worker's name, or the release's." $fullName) }}
{{- end }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
{{ include "tandem.metadata" $own }}
spec:
  {{- if not $scales }}
  replicas: {{ int $worker.replicas }}
  {{- end }}
  {{- if $splits }}
  {{- /* The leader is not ready without the others. The gateway finds it as it would a lone worker. */}}
  startupPolicy: LeaderCreated
  leaderWorkerTemplate:
    size: {{ int $worker.tp }}
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate: {{- include "tandem.worker" $own | nindent 6 }}
    workerTemplate: {{- include "tandem.worker" (dict "root" $ "worker" $worker "follows" true) | nindent 6 }}
  {{- else }}
  selector:
    matchLabels: {{- nindent 6 $labels }}
  template: {{- include "tandem.worker" $own | nindent 4 }}
  {{- end }}

{{- /* Workers that differ only in their tp have the same labels, but for the operator's. */}}
{{- $leader := printf "leaderworkerset.sigs.k8s.io/name: %s" (toJson $fullName) }}
{{- if $splits }}{{ $labels = printf "%s\n%s" $labels $leader }}{{ end }}
{{- /* A headless Service gives each pod a DNS record. The operator's has the group's own name. */}}
---
apiVersion: v1
kind: Service
{{ include "tandem.metadata" (dict "root" $ "name" (ternary (printf "%s-leaders" $name) $name $splits)) }}
    tandem/scrape: workers
spec:
  clusterIP: None
  selector: {{- nindent 4 $labels }}
  ports:
  - name: http
    port: 8000
{{- include "tandem.budget" (dict "root" $ "name" $name "labels" $labels "lone" (not $splits)) }}

{{- if $scales }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "tandem.metadata" $own }}
spec:
  scaleTargetRef:
    apiVersion: {{ $version }}
    kind: {{ $kind }}
    name: {{ toJson $fullName }}
  minReplicas: {{ int $worker.replicas }}
  maxReplicas: {{ int $worker.maxReplicas }}
  metrics:
  - type: Pods
    pods:
      metric:
        name: "vllm:num_requests_waiting"
      target:
        type: AverageValue
        averageValue: {{ toString $worker.waitingRequests | toJson }}
  {{- /* A worker that goes takes its cached prompts along. */}}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
      - type: Pods
        value: 1
        periodSeconds: 120
{{- end }}
{{- end }}
