{{- /* Only Helm renders this file. A key's history is lost with the key, so the Secret is kept. */}}
{{- if .Values.keys.create }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (printf "%s-keys" .Release.Name) }}
{{- $entries := default (dict) $secret.data }}
{{- range list "api-key" "admin-api-key" "worker-api-key" "peer-key" }}
{{- if not (hasKey $entries .) }}{{ $entries = set $entries . (randAlphaNum 48 | b64enc) }}{{ end }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "tandem.metadata" (dict "root" . "name" "keys") }}
  annotations:
    helm.sh/resource-policy: keep
data: {{ toJson $entries }}
{{- end }}
