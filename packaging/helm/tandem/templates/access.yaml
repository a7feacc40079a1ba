{{- $metadata := include "tandem.metadata" (dict "root" . "name" "gateway") }}
{{- $account := printf "%s-gateway" .Release.Name | toJson }}
apiVersion: v1
kind: ServiceAccount
{{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $metadata }}
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ $metadata }}
subjects:
- kind: ServiceAccount
  name: {{ $account }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $account }}
