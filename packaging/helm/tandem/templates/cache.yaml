{{- define "tandem.puller" -}}
metadata:
  labels: {{- include "tandem.labels" .root | nindent 4 }}
    app.kubernetes.io/component: pull
spec: {{- include "tandem.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: OnFailure
  containers:
  {{- range $index, $source := .sources }}
  - name: pull-{{ $index }}
    {{- include "tandem.container" $ | nindent 4 }}
    args:
    - pull
    {{ include "tandem.argument" $source }}
  {{- end }}
{{- end -}}

{{- $workers := include "tandem.workers" . | fromJson }}
{{- if $workers }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "tandem.metadata" (dict "root" . "name" "cache") }}
spec:
  accessModes: [{{ toJson .Values.cache.accessMode }}]
  resources:
    requests:
      storage: {{ toJson .Values.cache.size }}
  {{- with .Values.cache.storageClass }}
  storageClassName: {{ toJson . }}
  {{- end }}
{{- end }}

{{- $sources := list }}
{{- range $workers }}
{{- $wanted := .moreDownloads }}
{{- if and .download (not (or (hasPrefix "/" .source) (hasPrefix "." .source))) }}
{{- $wanted = append $wanted .source }}
{{- end }}
{{- range $wanted }}
{{- if not (has . $sources) }}{{ $sources = append $sources . }}{{ end }}
{{- end }}
{{- end }}

{{- if $sources }}
{{- $puller := include "tandem.puller" (dict "root" . "pod" .Values.pods "cache" true "sources" $sources) }}
{{- /* A Job is immutable, so its name has a hash of its content. */}}
---
apiVersion: batch/v1
kind: Job
{{ include "tandem.metadata" (dict "root" . "name" (sha256sum $puller | trunc 6 | printf "pull-%s")) }}
spec:
  template: {{- nindent 4 $puller }}
{{- end }}
