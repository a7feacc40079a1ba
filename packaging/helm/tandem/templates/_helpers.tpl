{{- /* tandem renders these templates itself too, so keep to what its go_template.cpp knows. */ -}}

{{- define "tandem.labels" -}}
app.kubernetes.io/name: tandem
app.kubernetes.io/instance: {{ toJson .Release.Name }}
{{- end -}}

{{- /* It ends with the labels, so that more can follow. */ -}}
{{- define "tandem.metadata" -}}
metadata:
  name: {{ printf "%s-%s" .root.Release.Name .name | toJson }}
  labels: {{- include "tandem.labels" .root | nindent 4 }}
{{- end -}}

{{- /* Gives the JSON of .defaults, with the keys of .own in their place. */ -}}
{{- define "tandem.merge" -}}
{{- $merged := deepCopy .defaults -}}
{{- range $key, $value := .own -}}
{{- if not (hasKey $merged $key) -}}
{{- fail (printf "the chart has no value '%s.%s'. See its values.yaml." $.path $key) -}}
{{- end -}}
{{- $merged = set $merged $key $value -}}
{{- end -}}
{{- toJson $merged -}}
{{- end -}}

{{- define "tandem.checkHistory" -}}
{{- if hasPrefix "sqlite:" . -}}
{{- fail "a pod has no disk of its own for a SQLite history. Use postgresql://USER@HOST/DATABASE, or memory." -}}
{{- end -}}
{{- if trunc 1000 . | lower | regexMatch "://[^/@]*:[^/@]*@|(pwd|password) *=" -}}
{{- fail "the history's address would put a password in the manifests. Put it in the Secret as postgres-password." -}}
{{- end -}}
{{- end -}}

{{- /* Gives the JSON of the workers, with all their settings filled in. */ -}}
{{- define "tandem.workers" -}}
{{- $all := dict -}}
{{- range $name, $own := .Values.workers -}}
{{- $path := printf "workers.%s" $name -}}
{{- $worker := include "tandem.merge" (dict "defaults" $.Values.workerDefaults "own" $own "path" $path) | fromJson -}}
{{- if not $worker.source -}}
{{- fail (printf "%s has no source. Give it a model, or correct its name to another of %s." $path (keys $.Values.workers | sortAlpha | toJson)) -}}
{{- end -}}
{{- if not (and (has $worker.role (list "regular" "prefill" "decode")) (has $worker.mode (list "http" "grpc"))) -}}
{{- fail (printf "%s needs a role of regular, prefill or decode, and a mode of http or grpc." $path) -}}
{{- end -}}
{{- $pod := include "tandem.merge" (dict "defaults" $.Values.pods "own" $worker.pod "path" (printf "%s.pod" $path)) | fromJson -}}
{{- include "tandem.checkHistory" $worker.history -}}
{{- $worker = set $worker "args" (concat $.Values.workerDefaults.args (default (list) $own.args)) -}}
{{- $worker = set $worker "pod" $pod -}}
{{- $worker = set $worker "label" (default $name $worker.label) -}}
{{- $worker = set $worker "names" (default (list $name) $worker.names) -}}
{{- $all = set $all $name $worker -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{- /* One of a container's arguments, in which Kubernetes would otherwise expand $(NAME). */ -}}
{{- define "tandem.argument" -}}
- {{ toString . | replace "$" "$$" | toJson }}
{{- end -}}

{{- /* One of a container's variables, from the Secret. */ -}}
{{- define "tandem.secret" -}}
- name: {{ .variable }}
  valueFrom:
    secretKeyRef:
      name: {{ printf "%s-keys" .root.Release.Name | toJson }}
      key: {{ toJson .key }}
      optional: {{ not .required }}
{{- end -}}

{{- /* What all containers have. It ends with the variables, so that more can follow. */ -}}
{{- define "tandem.container" -}}
image: {{ toJson .root.Values.image }}
imagePullPolicy: IfNotPresent
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
volumeMounts:
- name: tmp
  mountPath: /tmp
{{- if .cache }}
- name: cache
  mountPath: /cache
{{- end }}
{{- range .pod.volumeMounts }}
- {{ toJson . }}
{{- end }}
env:
{{- range .pod.env }}
- {{ toJson . }}
{{- end }}
{{- if .cache }}
- name: HF_HOME
  value: /cache/huggingface
{{ include "tandem.secret" (dict "root" .root "variable" "HF_TOKEN" "key" "hf-token") }}
{{- end }}
{{- end -}}

{{- /* What the specs of all pods have. The Containerfile uses the same user. */ -}}
{{- define "tandem.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- range list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- if get $.pod . }}
{{ . }}: {{ get $.pod . | toJson }}
{{- end }}
{{- end }}
volumes:
- name: tmp
  emptyDir: {}
{{- if .cache }}
- name: cache
  persistentVolumeClaim:
    claimName: {{ printf "%s-cache" .root.Release.Name | toJson }}
{{- end }}
{{- range .pod.volumes }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "tandem.probe" -}}
httpGet:
  path: {{ .path }}
  port: http
  scheme: {{ if .tls }}HTTPS{{ else }}HTTP{{ end }}
periodSeconds: {{ .period }}
timeoutSeconds: 5
failureThreshold: {{ .failures }}
{{- end -}}

{{- /* A node's drain takes one pod of a kind at a time, and is never blocked for good. */ -}}
{{- define "tandem.budget" -}}
{{- if .root.Values.disruptionBudgets }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tandem.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- .labels | nindent 6 }}
    {{- if .lone }}
    matchExpressions:
    - key: leaderworkerset.sigs.k8s.io/name
      operator: DoesNotExist
    {{- end }}
{{- end }}
{{- end -}}
