# docs/guides/kubernetes.md explains the objects. `tandem up --emit helm` writes these values from a
# fleet file, and `--emit kubernetes` renders this same chart.

image: localhost/tandem:latest

# Each entry is one kind of worker, with any of the keys of `workerDefaults`:
#
#   workers:
#     chat:
#       source: HuggingFaceTB/SmolLM2-135M-Instruct
#       replicas: 2
#       cores: 4
#       memory: 2Gi
workers: {}

workerDefaults:
  source: ""            # A Hugging Face name, or a path in the pod.
  names: []             # The names that requests use. The default is the entry's own.
  label: ""             # The pods' label tandem/model. The default is the entry's name.
  replicas: 1
  role: regular         # Or prefill, or decode.
  mode: http            # Or grpc.
  tp: 1                 # The pods that each worker is split over.
  cores: 0              # These three are each pod's requests, and its limits.
  memory: ""
  gpus: 0
  threads: 0            # The default is `cores`.
  history: memory       # Only the gateway's history is used.
  shutdownSeconds: 25
  args: []              # More flags of `tandem serve`. A worker's own come after these.
  download: true        # Whether a Job puts the source into the cache first.
  moreDownloads: []
  maxReplicas: 0        # Above `replicas`, an autoscaler adds workers up to this many,
  waitingRequests: 2    # while their queues are longer than this on average.
  pod: {}               # Any of the keys of `pods`, for these pods alone.

gateway:
  replicas: 1
  history: ""           # Several gateways need one postgresql://USER@HOST/DATABASE.
  port: 30000
  metricsPort: 0        # 0 keeps /metrics on `port`.
  tls: false            # Set this if `args` gives a certificate.
  requireKey: true      # If this is false and the Secret has no api-key, clients need none.
  externalKey: ""       # The Secret's entry with the key of servers in --worker-urls.
  shutdownSeconds: 180
  args: []              # More flags of `tandem gateway`.
  resources:
    requests:
      cpu: 250m
      memory: 256Mi
  service:
    type: ClusterIP
    annotations: {}
  pod: {}

# These are Kubernetes' own fields, for every pod.
pods:
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  annotations: {}
  env: []
  volumes: []
  volumeMounts: []

cache:
  size: 50Gi
  accessMode: ReadWriteMany
  storageClass: ""

keys:
  create: true          # Fills the Secret RELEASE-keys with random keys, and keeps them on upgrades.

disruptionBudgets: true

networkPolicy:
  enabled: true
  # Each is a list of a NetworkPolicy's peers. An empty list admits anyone.
  clients: []           # They may reach the gateway.
  scrapers: []          # They may reach the ports with /metrics.

# The first two need the Prometheus operator, and the third Grafana's sidecar.
monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  labels: {}            # Those that your Prometheus selects by.
